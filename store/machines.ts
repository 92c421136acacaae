import { type Client, type WorkflowExecutionDescription } from '@temporalio/client';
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
  machinesIn,
  nameAttributes,
  type NameState,
  type Observation,
  observed,
  releaseRequest,
  SEARCH_ATTRIBUTES,
  workflowId,
} from '../workflows/messages';
import {
  answerTo,
  describe,
  openRun,
  type ReusePolicy,
  startUnlessTaken,
  unlessMissing,
  visiblePage,
  wasTerminated,
} from './executions';

const FORMER_HOLDERS = 5;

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
    return machinesIn((await this.openRun(name))?.memo);
  }

  async readDeleted(name: string, uid: string): Promise<MachineRecord | undefined> {
    const run = await describe(this.client, workflowId.delete(uid));
    if (run?.status.name !== 'COMPLETED') return undefined;
    const { deleted } = (await this.client.workflow
      .getHandle(run.workflowId, run.runId)
      .result()) as DeleteEnd;
    return deleted.metadata.name === name ? deleted : undefined;
  }

  /** The name's last few machines that are Deleted, newest first. */
  async formerHolders(name: string): Promise<MachineRecord[]> {
    const query = `WorkflowType = 'deleteMachine' AND ExecutionStatus = 'Completed' AND ${SEARCH_ATTRIBUTES.name.name} = '${name}'`;
    const { runs } = await visiblePage(this.client, query, FORMER_HOLDERS);
    const uids = new Set(runs.map((run) => run.workflowId.split('/')[1]!));
    return (await Promise.all([...uids].map((uid) => this.readDeleted(name, uid)))).flatMap(
      (record) => record ?? [],
    );
  }

  async readProgress(saga: SagaKind, uid: string): Promise<Progress | undefined> {
    const run = await describe(this.client, workflowId[saga](uid));
    return run && progressOf(run);
  }

  /** The end of the instance's output, if the machine's create has failed and kept that. */
  async readLastLines(uid: string): Promise<string | undefined> {
    return (await describe(this.client, workflowId.create(uid)))?.memo?.log as string | undefined;
  }

  async delete(name: string, request: DeleteRequest): Promise<MachineRecord | undefined> {
    const record = await this.update(name, () =>
      this.handle(name).executeUpdate(deleteRequest, { args: [request] }),
    );
    return record ?? (request.uid ? this.readDeleted(name, request.uid) : undefined);
  }

  /** Returns nothing if there is no such machine, or it has no such hook. */
  releaseHook(name: string, uid: string | undefined, hook: string): Promise<MachineRecord | undefined> {
    return this.update(name, () =>
      this.handle(name).executeUpdate(releaseRequest, { args: [{ uid, hook }] }),
    );
  }

  async observe(name: string, observation: Observation): Promise<void> {
    await unlessMissing(this.handle(name).signal(observed, observation));
  }

  private async update(name: string, send: () => Promise<MachineRecord>): Promise<MachineRecord | undefined> {
    for (;;) {
      const answer = await answerTo(send());
      if (answer) return 'result' in answer ? answer.result : undefined;
      if (!(await this.openRun(name))) return undefined;
    }
  }

  /** The workflow that holds the name. If it was terminated, this is where its machine becomes Failed and keeps the name. */
  private openRun(name: string): Promise<WorkflowExecutionDescription | undefined> {
    return openRun(this.client, workflowId.machine(name), async (memo, policy) => {
      const machines = machinesIn(memo);
      await Promise.all(machines.map((record, index) => this.markInterrupted(record, index === 0)));
      // A run that was terminated while it told a pool of its last machine's end has nothing left to hold.
      if (machines.length === 0) return 'spent';
      return this.start(machines, policy);
    });
  }

  private async markInterrupted(record: MachineRecord, holdsName: boolean): Promise<void> {
    const { name, uid } = record.metadata;
    const [saga] = record.sagas.splice(0);
    if (saga === 'create') {
      // Temporal ends it too, but from a queue. Until then it could make what its progress does not show yet.
      const create = this.client.workflow.getHandle(workflowId.create(uid));
      await unlessMissing(create.terminate(`${workflowId.machine(name)} was terminated`));
    }
    if (saga) absorbTerminated(record, saga, await this.readProgress(saga, uid));
    if (holdsName) interrupt(record, workflowId.machine(name));
  }

  private start(machines: MachineRecord[], workflowIdReusePolicy: ReusePolicy): Promise<boolean> {
    const holder = machines[0]!;
    const state: NameState = { machines };
    return startUnlessTaken(this.client, 'machine', {
      workflowId: workflowId.machine(holder.metadata.name),
      workflowIdReusePolicy,
      args: [state],
      memo: state,
      typedSearchAttributes: nameAttributes(holder, machines),
      staticSummary: `Holds the name ${holder.metadata.name}. Cancel deletes the machine.`,
    });
  }

  private handle(name: string): ReturnType<Client['workflow']['getHandle']> {
    return this.client.workflow.getHandle(workflowId.machine(name));
  }
}

function progressOf(run: WorkflowExecutionDescription): Progress | undefined {
  return run.memo?.progress as Progress | undefined;
}
