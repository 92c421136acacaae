import { condition, sleep } from '@temporalio/workflow';
import { cancelRefusal, isInControlPlane } from '../../model/kinds/protection';
import { LIMITS } from '../../model/limits';
import { applyEdit, type EditRequest, inheritSettings, logMachineEvent } from '../../model/machine/changes';
import { escalated, escalates, optionsSentence } from '../../model/machine/deletion';
import {
  fail,
  interruption,
  isBeingAdopted,
  mergeProgress,
  mergeTerminated,
} from '../../model/machine/record';
import type { Failure } from '../../model/machine/schema';
import type { Settings } from '../../model/machine/settings';
import { canonicalJson } from '../../model/manifests/difference';
import { noteFailure } from '../../model/notifications/failures';
import type { MachineRecord } from '../../model/stored/machine';
import { amend, createEnded, timeoutsChanged } from '../messages/definitions';
import { workflowId } from '../messages/names';
import type { DeleteRequest, Observation } from '../messages/payloads';
import { sendSignal } from '../runtime/cancellation';
import { whyCancelIsRefused } from '../runtime/protection';
import { stopSagas } from '../runtime/saga-activities';
import { hasVersion } from '../runtime/version';
import { Children } from './children';
import { Maintainer } from './maintainer';
import { recordObservation } from './observations';
import {
  createIn,
  type CreateSaga,
  type DeleteSaga,
  type State,
  stateOf,
  type Unsent,
  unsentIn,
  writeState,
} from './state';
import { cancelCreate } from './stuck-create';

/** Takes one machine through its phases, inside `machine/<name>`. */
export class Lifecycle {
  /** Only `enter` changes it. */
  private state: State;
  /** The run must not continue as new because of a cancel that it has not decided on yet. */
  cancelsInCheck = 0;
  readonly maintainer: Maintainer;
  private readonly children: Children;
  /** When its pool decided on the newest settings that this run has got. */
  private inheritedAt = 0;

  constructor(
    readonly record: MachineRecord,
    private readonly changed: () => void,
    private readonly sagasGoOn = false,
  ) {
    this.state = stateOf(record);
    this.children = new Children(record, new Set(sagasGoOn ? record.sagas : []));
    this.maintainer = new Maintainer(record, changed, this.children);
  }

  /** Whether the next run of the workflow could go on from the record, without beginning any saga again. */
  get canHandOver(): boolean {
    if (this.is('Deleting')) return false;
    return createIn(this.state) === 'none'
      ? this.maintainer.canHandOver
      : this.children.outlivesRun('create');
  }

  /** Continues from the record's current phase, until the machine is Deleted. */
  async run(mayCreate: () => boolean): Promise<void> {
    if (this.children.isInherited('create')) void this.followCreate();
    else if (this.record.sagas.length > 0 && !this.sagasGoOn) await this.recoverSagas();
    this.maintainer.stopIfFailed();
    void this.maintainer.run();
    await condition(() => !this.is('Pending') || mayCreate());
    if (this.is('Pending')) void this.create();
    while (!this.is('Deleted')) {
      await condition(() => this.is('Deleting') && createIn(this.state) !== 'starting');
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
    logMachineEvent(record, 'refuse', Date.now(), 'temporal', reason);
    this.changed();
  }

  requestDelete(request: DeleteRequest): void {
    if (!this.changesAnything(request)) return;
    const { record } = this;
    if (record.deletion) {
      logMachineEvent(
        record,
        'delete',
        Date.now(),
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
    Object.assign(record.status, { failure: undefined, waitingFor: '' });
    if (!this.is('Deleting')) this.enterDeleting({ is: 'due', unsent: {} });
    this.signalDelete({ amended: true });
    this.changed();
  }

  releaseHook(hook: string, by: string | undefined): void {
    const { status } = this.record;
    logMachineEvent(this.record, 'release', Date.now(), by, `It released the hook ${hook}.`);
    status.hooks = status.hooks?.filter((each) => each !== hook);
    this.signalDelete({ amended: true });
    this.changed();
  }

  edit(request: EditRequest): void {
    const { timeouts } = this.record.spec;
    applyEdit(this.record, request, Date.now());
    this.onEdited(timeouts);
  }

  inherit(settings: Settings, decidedAt = this.inheritedAt): void {
    if (decidedAt < this.inheritedAt) return;
    this.inheritedAt = decidedAt;
    const { timeouts } = this.record.spec;
    if (!this.record.deletion && inheritSettings(this.record, settings, Date.now())) this.onEdited(timeouts);
  }

  relabel(labels: Record<string, string>): void {
    const { inherited } = this.record;
    if (inherited) return this.inherit({ ...inherited, labels });
    this.record.metadata.labels = labels;
    this.changed();
  }

  observe(observation: Observation): void {
    if (!this.is('Running')) return;
    const failure = recordObservation(this.record, this.maintainer, observation);
    if (failure) this.fail(failure);
    this.changed();
  }

  /** A create cannot continue as new, so it is sent only so many signals. */
  private onEdited(before: MachineRecord['spec']['timeouts']): void {
    const { record } = this;
    if (!hasVersion(5)) this.signalTimeouts();
    else if (
      createIn(this.state) !== 'none' &&
      canonicalJson(before) !== canonicalJson(record.spec.timeouts)
    ) {
      record.timeoutEdits = (record.timeoutEdits ?? 0) + 1;
      this.signalTimeouts();
    }
    this.changed();
  }

  private signalTimeouts(): void {
    const { metadata, spec, generation, timeoutEdits = 0 } = this.record;
    if (timeoutEdits > LIMITS.timeoutEdits) return;
    if (generation && createIn(this.state) === 'running') {
      sendSignal(workflowId.create(metadata.uid), timeoutsChanged, spec.timeouts, generation);
    }
  }

  private is(phase: State['phase']): boolean {
    return this.state.phase === phase;
  }

  private enter(state: State): void {
    this.state = state;
    writeState(this.record, state);
  }

  private enterDeleting(saga: DeleteSaga): void {
    this.enter({ phase: 'Deleting', create: createIn(this.state), delete: saga });
  }

  private setCreate(create: CreateSaga): void {
    if ('create' in this.state) this.enter({ ...this.state, create });
  }

  private fail(failure: Failure): void {
    this.enter({ phase: 'Failed', create: createIn(this.state) });
    fail(this.record, failure);
    if (hasVersion(9)) noteFailure(this.record, failure, Date.now());
    this.maintainer.stopIfFailed();
  }

  /** The sagas of the previous run were terminated with it. Their progress says what is left to tear down. */
  private async recoverSagas(): Promise<void> {
    const { record } = this;
    mergeTerminated(record, record.sagas[0]!, await stopSagas(record.metadata.uid, record.sagas), Date.now());
    record.sagas = [];
    this.setCreate('none');
    if (this.is('Deleting')) this.enterDeleting({ is: 'due', unsent: unsentIn(this.state) });
    this.changed();
  }

  private async create(): Promise<void> {
    this.record.status.waitingFor = '';
    this.enter({ phase: 'Provisioning', create: 'starting' });
    this.changed();
    return this.followCreate();
  }

  private async followCreate(): Promise<void> {
    const { record } = this;
    // The run before this one may have ended before its last signal was delivered.
    const mayLackTimeouts = !this.children.isInherited('create') || record.timeoutEdits;
    const end = await this.children.run('create', () => {
      this.setCreate('running');
      if (mayLackTimeouts) this.signalTimeouts();
    });
    if (end.terminated) mergeTerminated(record, 'create', end.progress, Date.now());
    else mergeProgress(record, end.progress);
    this.setCreate('none');

    if (record.deletion) {
      this.signalDelete({
        createEnd: { ...end, progress: { status: record.status, footprint: record.footprint } },
      });
    } else if (end.cancelled || end.duplicate) {
      // A duplicate is a repeated request that arrived after its machine was deleted. A UID never gets a second create.
      this.requestDelete({});
    } else if (end.terminated) this.fail(interruption(workflowId.create(record.metadata.uid)));
    else if (end.failure) this.fail(end.failure);
    else {
      this.enter({ phase: 'Running' });
      if (record.spec.adopt) record.footprint.adopted = true;
    }
    this.changed();
  }

  private async delete(): Promise<void> {
    const { record } = this;
    // The delete does this too, but the rollback need not wait for it to start.
    if (createIn(this.state) !== 'none' && hasVersion(4)) cancelCreate(record);
    this.enterDeleting({ is: 'starting', unsent: unsentIn(this.state) });
    this.changed();

    const end = await this.children.run('delete', () => {
      const unsent = unsentIn(this.state);
      this.enterDeleting({ is: 'running' });
      this.signalDelete(unsent);
    });
    this.enterDeleting({ is: 'due', unsent: {} });
    if (createIn(this.state) === 'none') mergeProgress(record, end.progress);
    else if (end.terminated && hasVersion(10)) await this.terminateCreate();

    if (end.duplicate) await sleep('500ms', { summary: "Wait for a terminated run's delete to close" });
    else if (end.terminated) this.fail(interruption(workflowId.delete(record.metadata.uid)));
    else if (end.failure) this.fail(end.failure);
    else this.enter({ phase: 'Deleted' });
    this.changed();
  }

  /** The rollback is a part of the delete, and would otherwise go on destroying and retrying for a machine that is Failed. */
  private async terminateCreate(): Promise<void> {
    await stopSagas(this.record.metadata.uid, ['create']);
    await condition(() => createIn(this.state) === 'none');
  }

  /** Sends the delete saga what has changed since it was started. */
  private signalDelete(news: Unsent): void {
    const { state } = this;
    if (state.phase !== 'Deleting' || state.delete.is === 'due') return;
    if (state.delete.is === 'starting') {
      return this.enterDeleting({ is: 'starting', unsent: { ...state.delete.unsent, ...news } });
    }
    const { metadata, status, deletion, events, eventsDroppedAt } = this.record;
    const id = workflowId.delete(metadata.uid);
    if (news.amended) {
      sendSignal(id, amend, { deletion: deletion!, hooks: status.hooks, events, eventsDroppedAt });
    }
    if (news.createEnd) sendSignal(id, createEnded, news.createEnd);
  }
}
