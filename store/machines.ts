import {
  type Client,
  WorkflowExecutionAlreadyStartedError,
  type WorkflowExecutionDescription,
} from '@temporalio/client';
import { TenureError } from '../model/problem';
import {
  absorb,
  absorbTerminated,
  addressed,
  interrupt,
  type MachineRecord,
  type Progress,
  type SagaKind,
} from '../model/record';
import {
  createRequest,
  type DeleteEnd,
  type DeleteRequest,
  deleteRequest,
  nameAttributes,
  type NameState,
  type Observation,
  observed,
  TASK_QUEUE,
  workflowId,
} from '../workflows/messages';
import { answerTo, describe, isOpen, unlessMissing, wasTerminated } from './executions';

/** Consistent reads of single machines, and every request to one. */
export class MachineStore {
  constructor(private readonly client: Client) {}

  /** Gives the machine its name, or its place behind a holder that is being deleted. Repeating it is safe. */
  async create(record: MachineRecord): Promise<MachineRecord> {
    const { name } = record.metadata;
    // The loop goes round only when the name's workflow starts or ends under our feet.
    for (;;) {
      if (!(await this.openRun(name))) {
        if (await this.start([record], 'ALLOW_DUPLICATE')) return record;
        continue;
      }
      const answer = await answerTo(this.handle(name).executeUpdate(createRequest, { args: [record] }));
      if (!answer) continue;
      if ('rejected' in answer) throw new TenureError(409, answer.message);
      return answer.result;
    }
  }

  /** The name's newest machine, or the one with this UID, also when that is Deleted. */
  async read(name: string, uid?: string): Promise<MachineRecord | undefined> {
    const record = addressed(await this.holders(name), uid);
    if (!record) return uid ? this.readDeleted(name, uid) : undefined;
    const [saga] = record.sagas;
    if (saga) {
      const run = await describe(this.client, workflowId[saga](record.metadata.uid));
      // Until a resumed delete has started, its ID still leads to the run that failed.
      if (run && !(saga === 'delete' && wasTerminated(run))) absorb(record, progressOf(run));
    }
    return record;
  }

  /** The name's holder and whoever waits for it, without their sagas' progress. */
  async holders(name: string): Promise<MachineRecord[]> {
    const run = await this.openRun(name);
    return run ? (run.memo as NameState).machines : [];
  }

  async readDeleted(name: string, uid: string): Promise<MachineRecord | undefined> {
    const run = await describe(this.client, workflowId.delete(uid));
    if (run?.status.name !== 'COMPLETED') return undefined;
    const { deleted } = (await this.client.workflow
      .getHandle(run.workflowId, run.runId)
      .result()) as DeleteEnd;
    return deleted.metadata.name === name ? deleted : undefined;
  }

  async readProgress(saga: SagaKind, uid: string): Promise<Progress | undefined> {
    const run = await describe(this.client, workflowId[saga](uid));
    return run && progressOf(run);
  }

  async delete(name: string, request: DeleteRequest): Promise<MachineRecord | undefined> {
    for (;;) {
      const answer = await answerTo(this.handle(name).executeUpdate(deleteRequest, { args: [request] }));
      if (answer && 'result' in answer) return answer.result;
      if (answer || !(await this.openRun(name)))
        return request.uid ? this.readDeleted(name, request.uid) : undefined;
    }
  }

  async observe(name: string, observation: Observation): Promise<void> {
    await unlessMissing(this.handle(name).signal(observed, observation));
  }

  /**
   * The workflow that holds the name, if it is held. A terminated one is started again first, from its
   * memo: terminating runs no code, so this is where its machine becomes Failed and keeps the name.
   */
  async openRun(name: string): Promise<WorkflowExecutionDescription | undefined> {
    for (;;) {
      const run = await describe(this.client, workflowId.machine(name));
      if (!run || isOpen(run)) return run;
      if (!wasTerminated(run)) return undefined;
      const { machines } = run.memo as NameState;
      await Promise.all(machines.map((record, index) => this.markInterrupted(record, index === 0)));
      await this.start(machines, 'ALLOW_DUPLICATE_FAILED_ONLY');
    }
  }

  private async markInterrupted(record: MachineRecord, holdsName: boolean): Promise<void> {
    const { name, uid } = record.metadata;
    const [saga] = record.sagas.splice(0);
    if (saga) absorbTerminated(record, saga, await this.readProgress(saga, uid));
    if (holdsName) interrupt(record, workflowId.machine(name));
  }

  /** Returns false if someone else was first. */
  private async start(
    machines: MachineRecord[],
    workflowIdReusePolicy: 'ALLOW_DUPLICATE' | 'ALLOW_DUPLICATE_FAILED_ONLY',
  ): Promise<boolean> {
    const holder = machines[0]!;
    const state: NameState = { machines };
    try {
      await this.client.workflow.start('machine', {
        workflowId: workflowId.machine(holder.metadata.name),
        workflowIdReusePolicy,
        taskQueue: TASK_QUEUE,
        args: [state],
        memo: state,
        typedSearchAttributes: nameAttributes(holder, machines),
        staticSummary: `Holds the name ${holder.metadata.name}. Cancel deletes the machine.`,
      });
      return true;
    } catch (error) {
      if (error instanceof WorkflowExecutionAlreadyStartedError) return false;
      throw error;
    }
  }

  private handle(name: string): ReturnType<Client['workflow']['getHandle']> {
    return this.client.workflow.getHandle(workflowId.machine(name));
  }
}

function progressOf(run: WorkflowExecutionDescription): Progress | undefined {
  return run.memo?.progress as Progress | undefined;
}
