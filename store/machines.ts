import { isDeepStrictEqual } from 'node:util';
import type { Client } from '@temporalio/client';
import type { UpdateDefinition } from '@temporalio/common';
import type { Clock } from '../io/clock';
import type { EditRequest, MachineRequest, MaintenanceRequest } from '../model/machine/changes';
import { addressed } from '../model/machine/names';
import { mergeSagas, withUserData } from '../model/machine/record';
import type { Settings } from '../model/machine/settings';
import { TenureError } from '../model/problem';
import type { CurrentMachine, MachineRecord, Progress, SagaKind } from '../model/stored/machine';
import {
  createRequest,
  deleteRequest,
  editRequest,
  inherit,
  maintenanceRequest,
  observed,
  relabel,
  releaseRequest,
} from '../workflows/messages/definitions';
import { workflowId } from '../workflows/messages/names';
import type { DeleteEnd, DeleteRequest, Observation } from '../workflows/messages/payloads';
import { SEARCH_ATTRIBUTES } from '../workflows/messages/search-attributes';
import type { AuditWriter } from './audit/writer';
import { describe, isOpen, isStuck, wasTerminated } from './executions';
import * as definitions from './stored/definitions';
import { stopSagas } from './stored/recovery';
import { ONCE, type StoredRun, StoredWorkflows } from './stored/workflows';
import { type Answer, Updates } from './updates';
import { visiblePage } from './visibility';

const FORMER_HOLDERS = 5;

/** Consistent reads of single machines, and every request to one. */
export class MachineStore {
  private readonly updates: Updates;
  private readonly names: StoredWorkflows<MachineRecord[], [name: string]>;

  constructor(
    private readonly client: Client,
    private readonly audit: AuditWriter,
    private readonly clock: Clock,
  ) {
    this.updates = new Updates(client, clock);
    this.names = new StoredWorkflows(client, definitions.machine, clock);
  }

  /**
   * Gives the machine its name, or queues it behind a machine of that name that is being deleted. It is safe to repeat.
   */
  async create(record: MachineRecord): Promise<MachineRecord> {
    const created = await this.takeName(record);
    if (!created.generation) this.audit.created('machine', created);
    return created;
  }

  private async takeName(record: MachineRecord): Promise<MachineRecord> {
    const { name } = record.metadata;
    // Most of a pool's names have never had a workflow, so there is nothing to read first.
    if (record.owner && (await this.names.start([name], [record], ONCE))) return record;
    // The loop repeats only if the name's workflow starts or ends during the request.
    for (;;) {
      const open = await this.names.open(await this.names.idOf(name));
      if (!open) {
        if (await this.start([record])) return record;
        continue;
      }
      const answer = await this.updates.sendOnce(open.run, createRequest, record);
      if (!answer) continue;
      if ('rejected' in answer) throw new TenureError(409, answer.message);
      return answer.result;
    }
  }

  /** The name's newest machine, or the one with this UID, also when that is Deleted. */
  async read(name: string, uid?: string): Promise<CurrentMachine | undefined> {
    const own = await this.names.open(await this.names.idOf(name));
    const record = addressed(own?.state ?? [], uid);
    if (!record) return uid ? this.readDeleted(name, uid) : undefined;
    const sagas = await Promise.all(record.sagas.map((saga) => this.latestSaga(saga, record.metadata.uid)));
    mergeSagas(record, (saga) => {
      const { run, state } = sagas[record.sagas.indexOf(saga)] ?? {};
      // Until a resumed delete or another maintenance has started, its workflow ID still leads to the earlier run.
      const isEarlier =
        run && (saga === 'delete' ? wasTerminated(run) : saga === 'maintenance' && !isOpen(run));
      return isEarlier ? undefined : state;
    });
    const stuck = [own, ...sagas].find((each) => each && isStuck(each.run))?.run;
    if (stuck) record.status.waitingFor = stuckSentence(stuck.workflowId);
    return record as CurrentMachine;
  }

  /** The machine with this UID. If it has not the likely name, its create's workflow says which it has. */
  async readByUid(uid: string, likelyName: string): Promise<CurrentMachine | undefined> {
    const likely = await this.read(likelyName, uid);
    if (likely) return likely;
    const create = await describe(this.client, workflowId.create(uid), this.clock);
    const name = create?.typedSearchAttributes.get(SEARCH_ATTRIBUTES.name);
    return name ? this.read(name, uid) : this.readDeleted(undefined, uid);
  }

  /** Returns a sentence if the create's workflow task keeps failing. */
  async whyCreateIsStuck(uid: string): Promise<string> {
    const run = await describe(this.client, workflowId.create(uid), this.clock);
    return run && isStuck(run) ? stuckSentence(run.workflowId) : '';
  }

  /** Returns the machine that has the name and the one that waits for it, without their sagas' progress. */
  async holders(name: string): Promise<MachineRecord[]> {
    return (await this.names.read(name)) ?? [];
  }

  /** The machines of every name that these terms of a query find. It lags, as any list does. */
  async listed(terms: string[]): Promise<MachineRecord[]> {
    return [...(await this.names.list(terms)).values()].flat();
  }

  async readDeleted(name: string | undefined, uid: string): Promise<CurrentMachine | undefined> {
    const run = await describe(this.client, workflowId.delete(uid), this.clock);
    if (run?.status.name !== 'COMPLETED') return undefined;
    const end = (await this.client.workflow.getHandle(run.workflowId, run.runId).result()) as DeleteEnd;
    const [deleted] = definitions.machine.check([end.deleted], run.workflowId);
    return !name || deleted!.metadata.name === name ? (deleted as CurrentMachine) : undefined;
  }

  /** The name's last few machines that are Deleted, newest first. */
  async formerHolders(name: string): Promise<MachineRecord[]> {
    const query = `WorkflowType = 'deleteMachine' AND ExecutionStatus IN ('Completed', 'Running') AND ${SEARCH_ATTRIBUTES.name.name} = '${name}'`;
    // A delete that has just ended may still be listed as running.
    const { runs } = await visiblePage(this.client, query, FORMER_HOLDERS);
    const uids = new Set(runs.map((run) => run.workflowId.split('/')[1]!));
    return (await Promise.all([...uids].map((uid) => this.readDeleted(name, uid)))).flatMap(
      (record) => record ?? [],
    );
  }

  /** Whether Temporal has a create or a delete for this UID, open or closed. */
  async hasSagas(uid: string): Promise<boolean> {
    return (
      await Promise.all(
        [workflowId.create(uid), workflowId.delete(uid)].map((id) => describe(this.client, id, this.clock)),
      )
    ).some(Boolean);
  }

  async readProgress(saga: SagaKind, uid: string): Promise<Progress | undefined> {
    return (await this.latestSaga(saga, uid))?.state.progress;
  }

  /** The end of the instance's output, if the machine's create has failed and kept that. */
  async readLastLines(uid: string): Promise<string | undefined> {
    return (await this.latestSaga('create', uid))?.state.log;
  }

  async delete(name: string, request: DeleteRequest): Promise<MachineRecord | undefined> {
    const record = await this.update(name, deleteRequest, request);
    return record ?? (request.uid ? this.readDeleted(name, request.uid) : undefined);
  }

  /** Like {@link delete}, for an activity that deletes many. It saves the read that only a user's request needs. */
  async deleteOneOfMany(name: string, request: DeleteRequest): Promise<MachineRecord | undefined> {
    const answer = await this.updates.send(await this.names.idOf(name), deleteRequest, request);
    if (!answer) return this.delete(name, request);
    return (await this.recordIn(answer)) ?? (request.uid ? this.readDeleted(name, request.uid) : undefined);
  }

  /** Returns nothing if there is no such machine, or it has no such hook. */
  releaseHook(name: string, request: MachineRequest & { hook: string }): Promise<MachineRecord | undefined> {
    return this.update(name, releaseRequest, request);
  }

  /** User data never changes, so it is compared here, and does not enter the history again with each edit. */
  async edit(name: string, request: EditRequest): Promise<MachineRecord | undefined> {
    const { userData } = request.spec;
    const known = typeof userData === 'string' && addressed(await this.holders(name), request.uid);
    if (!known || known.spec.userData !== userData) return this.update(name, editRequest, request);
    const short = { ...withUserData(request, undefined), uid: known.metadata.uid, knowsUserData: true };
    const record = await this.update(name, editRequest, short);
    return record && withUserData(record, userData);
  }

  maintain(name: string, request: MaintenanceRequest): Promise<MachineRecord | undefined> {
    return this.update(name, maintenanceRequest, request);
  }

  /** Gives a machine its pool's settings. It is a signal, so that a machine whose workflow is stuck cannot block its pool. */
  async inherit(name: string, uid: string, settings: Settings, decidedAt: number): Promise<void> {
    while (!(await this.names.signal([name], inherit, uid, settings, decidedAt))) {
      if (!(await this.names.read(name))) return;
    }
  }

  async observe(name: string, observation: Observation): Promise<void> {
    await this.names.signal([name], observed, observation);
  }

  async relabel(name: string, uid: string, labels: Record<string, string>): Promise<void> {
    const record = addressed(await this.holders(name), uid);
    if (!record || isDeepStrictEqual(record.metadata.labels, labels)) return;
    await this.names.signal([name], relabel, uid, labels);
  }

  stopSagas(uid: string, sagas: SagaKind[]): Promise<Progress | undefined> {
    return stopSagas(
      this.client,
      uid,
      sagas.map((saga) => definitions.sagas[saga]),
      this.clock,
    );
  }

  start(machines: MachineRecord[]): Promise<boolean> {
    return this.names.start([machines[0]!.metadata.name], machines);
  }

  private latestSaga(saga: SagaKind, uid: string): Promise<StoredRun<definitions.SagaState> | undefined> {
    return new StoredWorkflows(this.client, definitions.sagas[saga], this.clock).latest(uid);
  }

  private async update<Request>(
    name: string,
    update: UpdateDefinition<MachineRecord, [Request]>,
    request: Request,
  ): Promise<MachineRecord | undefined> {
    for (;;) {
      const open = await this.names.open(await this.names.idOf(name));
      if (!open) return undefined;
      const answer = await this.updates.sendOnce(open.run, update, request);
      if (answer) return this.recordIn(answer);
    }
  }

  private async recordIn(answer: Answer<MachineRecord>): Promise<MachineRecord | undefined> {
    if ('rejected' in answer) {
      if (answer.rejected === 'Conflict') throw new TenureError(409, answer.message);
      return undefined;
    }
    await this.audit.changed('machine', answer.result);
    return answer.result;
  }
}

function stuckSentence(id: string): string {
  const remedy = id.startsWith('create/')
    ? 'delete the machine with abandon'
    : 'terminate that workflow and delete the machine';
  return `The workflow ${id} cannot go on, because its workflow task keeps failing. The Temporal worker's log says why. Fix that, or ${remedy}.`;
}
