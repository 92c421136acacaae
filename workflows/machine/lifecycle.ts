import { condition, sleep } from '@temporalio/workflow';
import { escalated, escalates, optionsSentence } from '../../model/deletion';
import { canonicalJson } from '../../model/difference';
import { LIMITS } from '../../model/limits';
import type { Notice } from '../../model/machine';
import { applyEdit, type EditRequest, inheritSettings, logMachineEvent } from '../../model/machine-changes';
import type { Phase } from '../../model/phases';
import { cancelRefusal, isInControlPlane } from '../../model/protection';
import {
  fail,
  interrupt,
  isBeingAdopted,
  type MachineRecord,
  mergeProgress,
  mergeTerminated,
} from '../../model/record';
import type { Settings } from '../../model/settings';
import { amend, createEnded, timeoutsChanged } from '../messages/definitions';
import { workflowId } from '../messages/names';
import type { DeleteRequest, Observation, SagaEnd } from '../messages/payloads';
import { sendSignal } from '../runtime/cancellation';
import { whyCancelIsRefused } from '../runtime/protection';
import { stopSagas } from '../runtime/saga-activities';
import { hasVersion } from '../runtime/version';
import { Children } from './children';
import { logHealth } from './health-log';
import { Maintainer } from './maintainer';
import { cancelCreate } from './stuck-create';

/** Takes one machine through its phases, inside `machine/<name>`. */
export class Lifecycle {
  /** Which sagas have started. A signal to one that has not would be lost. */
  private readonly listening = { create: false, delete: false };
  /** The run must not continue as new because of a cancel that it has not decided on yet. */
  cancelsInCheck = 0;
  readonly maintainer: Maintainer;
  private readonly children: Children;
  private pendingForDelete: { amended?: boolean; createEnd?: SagaEnd } = {};

  constructor(
    readonly record: MachineRecord,
    private readonly changed: () => void,
    private readonly sagasGoOn = false,
  ) {
    this.children = new Children(record, new Set(sagasGoOn ? record.sagas : []));
    this.maintainer = new Maintainer(record, changed, this.children);
  }

  /** Whether the next run of the workflow could go on from the record, without beginning any saga again. */
  get canHandOver(): boolean {
    const [saga] = this.record.sagas;
    if (this.is('Deleting')) return false;
    if (!saga || this.is('Deleted')) return true;
    return this.children.outlivesRun(saga) && (saga === 'create' || this.maintainer.runsAsAsked);
  }

  /** Continues from the record's current phase, until the machine is Deleted. */
  async run(mayCreate: () => boolean): Promise<void> {
    if (this.children.isInherited('create')) void this.followCreate();
    else if (this.record.sagas.length > 0 && !this.sagasGoOn) await this.recoverSagas();
    void this.maintainer.run();
    await condition(() => !this.is('Pending') || mayCreate());
    if (this.is('Pending')) void this.create();
    while (!this.is('Deleted')) {
      await condition(
        () => this.is('Deleting') && (this.listening.create || !this.record.sagas.includes('create')),
      );
      await this.delete();
    }
  }

  /** Whether the request asks for anything that is not already under way. */
  changesAnything(request: DeleteRequest): boolean {
    return !this.is('Deleting') || escalates(this.record.deletion, request) || Boolean(request.duringPause);
  }

  /** A cancellation or a signal cannot be answered, so its refusal shows only in the audit trail. */
  cancel(request: DeleteRequest): void {
    const { record } = this;
    if (record.spec.protected || !isInControlPlane(record) || !hasVersion(5)) {
      return this.cancelUnless(null, request);
    }
    this.cancelsInCheck++;
    void whyCancelIsRefused('machine', record.metadata.name, record.metadata.uid).then((refusal) => {
      this.cancelsInCheck--;
      this.cancelUnless(refusal, request);
    });
  }

  private cancelUnless(refusal: string | null, request: DeleteRequest): void {
    const { record } = this;
    const reason = cancelRefusal(record, refusal);
    if (!reason) return this.requestDelete(request);
    logMachineEvent(record, 'refuse', 'temporal', reason);
    this.changed();
  }

  requestDelete(request: DeleteRequest): void {
    if (!this.changesAnything(request)) return;
    const { record } = this;
    if (record.deletion) {
      logMachineEvent(
        record,
        'delete',
        request.by,
        `It was asked for again. ${optionsSentence(request)}`.trim(),
      );
    } else {
      Object.assign(record, {
        deletionCause: request.cause,
        deletionOptions: optionsSentence(request) || undefined,
      });
    }
    this.maintainer.drop();
    record.deletion = escalated(record.deletion, {
      ...request,
      keep: request.keep || isBeingAdopted(record),
    });
    record.metadata.deletionTimestamp ??= new Date().toISOString();
    record.metadata.deletedBy ??= request.by ?? 'temporal';
    record.deletionReason ??=
      request.reason ?? (record.status.failure && `It had failed as ${record.status.failure.reason}.`);
    Object.assign(record.status, { phase: 'Deleting', failure: undefined, waitingFor: '' });
    this.signalDelete({ amended: true });
    this.changed();
  }

  releaseHook(hook: string, by: string | undefined): void {
    const { status } = this.record;
    logMachineEvent(this.record, 'release', by, `It released the hook ${hook}.`);
    status.hooks = status.hooks?.filter((each) => each !== hook);
    this.signalDelete({ amended: true });
    this.changed();
  }

  edit(request: EditRequest): void {
    const { timeouts } = this.record.spec;
    applyEdit(this.record, request);
    this.onEdited(timeouts);
  }

  inherit(settings: Settings): void {
    const { timeouts } = this.record.spec;
    if (!this.record.deletion && inheritSettings(this.record, settings)) this.onEdited(timeouts);
  }

  relabel(labels: Record<string, string>): void {
    const { inherited } = this.record;
    if (inherited) return this.inherit({ ...inherited, labels });
    this.record.metadata.labels = labels;
    this.changed();
  }

  observe({
    instanceId,
    instanceState,
    instanceError,
    addresses,
    node,
    notice,
    drainUndone,
  }: Observation): void {
    if (!this.is('Running')) return;
    const { status, spec, footprint } = this.record;
    logHealth(this.record, { instanceState, node });
    if (instanceId) status.instanceId = footprint.instance!.id = instanceId;
    if (instanceState) Object.assign(status, { instanceState, instanceError, addresses });
    if (node) status.node = node;
    if (notice) this.onNotice(notice);
    if (drainUndone) this.maintainer.onUndone(drainUndone);
    if (node?.healthy) footprint.neverReady = undefined;
    if (instanceState === 'gone' || instanceState === 'remnant') {
      fail(this.record, {
        reason: 'InstanceGone',
        message: `Instance ${status.instanceId} on provider ${spec.provider} is gone, and Tenure did not delete it. It is never made again: delete this machine and create a new one.`,
      });
    }
    this.changed();
  }

  /** A pool replaces its machine, which drains it. Any other machine is only drained. */
  private onNotice(notice: Notice): void {
    const { record } = this;
    const { spec, status, owner } = record;
    const by = workflowId.watch(spec.provider);
    status.notice = notice;
    logMachineEvent(record, 'notice', by, notice.message);
    if (spec.cluster && (!owner || spec.protected) && !status.maintenance) {
      this.maintainer.request({ action: 'drain', by });
    }
  }

  /** A create cannot continue as new, so it is sent only so many signals. */
  private onEdited(before: MachineRecord['spec']['timeouts']): void {
    const { record } = this;
    if (!hasVersion(5)) this.signalTimeouts();
    else if (
      record.sagas.includes('create') &&
      canonicalJson(before) !== canonicalJson(record.spec.timeouts)
    ) {
      record.timeoutEdits = (record.timeoutEdits ?? 0) + 1;
      this.signalTimeouts();
    }
    this.changed();
  }

  private signalTimeouts(): void {
    const { metadata, spec, sagas, generation, timeoutEdits = 0 } = this.record;
    if (timeoutEdits > LIMITS.timeoutEdits) return;
    if (generation && sagas.includes('create') && this.listening.create) {
      sendSignal(workflowId.create(metadata.uid), timeoutsChanged, spec.timeouts);
    }
  }

  private is(phase: Phase): boolean {
    return this.record.status.phase === phase;
  }

  /** The sagas of the previous run were terminated with it. Their progress says what is left to tear down. */
  private async recoverSagas(): Promise<void> {
    const { record } = this;
    mergeTerminated(record, record.sagas[0]!, await stopSagas(record.metadata.uid, record.sagas));
    record.sagas = [];
    this.changed();
  }

  private async create(): Promise<void> {
    const { record } = this;
    Object.assign(record.status, { phase: 'Provisioning', waitingFor: '' });
    record.sagas = ['create'];
    this.changed();
    return this.followCreate();
  }

  private async followCreate(): Promise<void> {
    const { record } = this;
    // The run before this one may have ended before its last signal was delivered.
    const mayLackTimeouts = !this.children.isInherited('create') || record.timeoutEdits;
    const end = await this.children.run('create', () => {
      this.listening.create = true;
      if (mayLackTimeouts) this.signalTimeouts();
    });
    if (end.terminated) mergeTerminated(record, 'create', end.progress);
    else mergeProgress(record, end.progress);
    record.sagas = record.sagas.filter((saga) => saga !== 'create');

    if (record.deletion) {
      this.signalDelete({
        createEnd: { ...end, progress: { status: record.status, footprint: record.footprint } },
      });
    } else if (end.cancelled || end.duplicate) {
      // A duplicate is a repeated request that arrived after its machine was deleted. A UID never gets a second create.
      this.requestDelete({});
    } else if (end.terminated) interrupt(record, workflowId.create(record.metadata.uid));
    else if (end.failure) fail(record, end.failure);
    else {
      record.status.phase = 'Running';
      if (record.spec.adopt) record.footprint.adopted = true;
    }
    this.changed();
  }

  private async delete(): Promise<void> {
    const { record } = this;
    // The delete does this too, but the rollback need not wait for it to start.
    if (record.sagas.includes('create') && hasVersion(4)) cancelCreate(record);
    record.sagas.push('delete');
    this.changed();

    const end = await this.children.run('delete', () => {
      this.listening.delete = true;
      this.signalDelete({});
    });
    this.listening.delete = false;
    this.pendingForDelete = {};
    record.sagas = record.sagas.filter((saga) => saga !== 'delete');
    if (record.sagas.length === 0) mergeProgress(record, end.progress);

    if (end.duplicate) await sleep('500ms', { summary: "Wait for a terminated run's delete to close" });
    else if (end.terminated) interrupt(record, workflowId.delete(record.metadata.uid));
    else if (end.failure) fail(record, end.failure);
    else record.status.phase = 'Deleted';
    this.changed();
  }

  /** Sends the delete saga what has changed since it was started. */
  private signalDelete(update: typeof this.pendingForDelete): void {
    const { metadata, status, sagas, deletion, events, eventsDroppedAt } = this.record;
    if (!sagas.includes('delete')) return;
    const { amended, createEnd } = Object.assign(this.pendingForDelete, update);
    if (!this.listening.delete) return;
    if (amended) {
      sendSignal(workflowId.delete(metadata.uid), amend, {
        deletion: deletion!,
        hooks: status.hooks,
        events,
        eventsDroppedAt,
      });
    }
    if (createEnd) sendSignal(workflowId.delete(metadata.uid), createEnded, createEnd);
    this.pendingForDelete = {};
  }
}
