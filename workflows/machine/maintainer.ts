import { CancellationScope, condition, log, sleep } from '@temporalio/workflow';
import { MAINTENANCE } from '../../model/kinds/operations';
import { hasServed, logMachineEvent, type MaintenanceRequest } from '../../model/machine/changes';
import { optionsSentence } from '../../model/machine/deletion';
import { mergeProgress, recordUpgrade } from '../../model/machine/record';
import type { Maintenance } from '../../model/machine/schema';
import type { MachineRecord } from '../../model/stored/machine';
import { stopMaintenance } from '../messages/definitions';
import { workflowId } from '../messages/names';
import type { ChildEnd, Observation } from '../messages/payloads';
import { sendSignal } from '../runtime/cancellation';
import { hasVersion } from '../runtime/version';
import type { Children } from './children';

/** Runs `maintenance/<uid>` until one machine is in the state that was asked for last. */
export class Maintainer {
  private isRunning = false;
  /** The request that the latest saga was started for. */
  private begun?: Maintenance;

  constructor(
    private readonly record: MachineRecord,
    private readonly changed: () => void,
    private readonly children: Children,
  ) {
    this.begun = record.status.maintenance;
  }

  /** Whether any saga would go on in the workflow's next run, and nothing else has been asked for since it was started. */
  get canHandOver(): boolean {
    const { sagas, status } = this.record;
    if (!sagas.includes('maintenance')) return true;
    return this.children.outlivesRun('maintenance') && this.begun === status.maintenance;
  }

  /** Whether the request asks for anything that is not already under way. */
  changesAnything({ action, force, duringPause, forPool }: MaintenanceRequest): boolean {
    if (forPool) return !hasServed(this.record, forPool);
    const { maintenance } = this.record.status;
    return (
      maintenance?.state !== MAINTENANCE[action].state ||
      Boolean(duringPause || (force && !maintenance.force))
    );
  }

  request({ action, by = 'temporal', force, duringPause, forPool, upgrade }: MaintenanceRequest): void {
    const { record } = this;
    if (forPool?.isDone) {
      record.rebootedAt = forPool.unlessSince;
      return this.changed();
    }
    const state = forPool?.skipsDrain ? 'Healing' : MAINTENANCE[action].state;
    const { maintenance } = record.status;
    if ((force || duringPause) && maintenance?.state === state) {
      // The saga that is under way need not start again. It reads the option from the record, and a pause the event.
      if (force) maintenance.force = true;
      if (duringPause) maintenance.by = by;
    } else {
      record.status.maintenance = { state, by, since: new Date().toISOString(), force: force || undefined };
      if (action === 'upgrade') {
        record.status.maintenance.upgrade = {
          ...(upgrade ?? maintenance!.upgrade!),
          isRetry: maintenance && true,
        };
      }
    }
    if (forPool) {
      Object.assign(record.status.maintenance!, { cause: forPool.cause, wasCordoned: forPool.wasCordoned });
    }
    if (action === 'reboot' && record.owner && hasVersion(9)) {
      record[forPool?.cause === 'heal' ? 'healedAt' : 'rebootedAt'] = Date.now();
    }
    logMachineEvent(record, action, Date.now(), by, forPool?.reason ?? optionsSentence({ force }));
    this.changed();
    void this.run();
  }

  /** Ends a maintenance, or repeats a drain, that has been undone in Kubernetes, unless another has been asked for since. */
  onUndone({ since, reason, goesOn }: NonNullable<Observation['drainUndone']>): void {
    const { record } = this;
    const { maintenance } = record.status;
    if (maintenance?.since !== since || (goesOn && maintenance.state !== 'Drained')) return;
    // The force of the request was for the pods that were there at the time.
    record.status.maintenance = goesOn ? { state: 'Draining', by: maintenance.by, since } : undefined;
    logMachineEvent(
      record,
      goesOn ? 'drain' : 'uncordon',
      Date.now(),
      workflowId.cluster(record.spec.cluster!),
      reason,
    );
    void this.run();
  }

  /** A Failed machine is neither drained nor rebooted. Its Node may be cordoned, so an uncordon still has to end this. */
  stopIfFailed(): void {
    const { status } = this.record;
    const { due } = this;
    if (status.phase !== 'Failed' || !due || due.state === 'Uncordoning' || !hasVersion(8)) return;
    const problem = `It was stopped, because the machine has failed as ${status.failure!.reason}. Pods may be left.`;
    status.maintenance = due.cause === 'heal' ? undefined : { ...due, state: 'Drained', problem };
    this.changed();
  }

  /** A delete does not wait for the saga to end. */
  drop(): void {
    const { record } = this;
    record.status.maintenance = undefined;
    record.sagas = record.sagas.filter((saga) => saga !== 'maintenance');
  }

  /** Handlers call it in the root scope, which the Cancel button cancels. That would fail every later workflow task. */
  run(): Promise<void> {
    return CancellationScope.nonCancellable(() => this.carryOutAll());
  }

  private async carryOutAll(): Promise<void> {
    if (this.isRunning) return;
    this.isRunning = true;
    if (this.children.isInherited('maintenance')) await this.carryOut(this.begun!);
    for (let asked = this.due; asked; asked = this.due) await this.carryOut(asked);
    this.isRunning = false;
  }

  private get due(): Maintenance | undefined {
    const { maintenance } = this.record.status;
    return maintenance?.state === 'Drained' ? undefined : maintenance;
  }

  private async carryOut(asked: Maintenance): Promise<void> {
    const { record } = this;
    const isWanted = (): boolean => record.status.maintenance === asked;
    let hasEnded = false;
    this.begun = asked;
    if (!this.children.isInherited('maintenance')) record.sagas = ['maintenance'];
    this.changed();
    const stopIfUnwanted = async (): Promise<void> => {
      await condition(() => hasEnded || !isWanted());
      const { state, since } = asked;
      if (!hasEnded) {
        sendSignal(workflowId.maintenance(record.metadata.uid), stopMaintenance, { state, since });
      }
    };
    const end = await this.children.run('maintenance', () => void stopIfUnwanted());
    hasEnded = true;
    if (record.deletion) return;

    mergeProgress(record, end.progress, 'maintenance');
    if (asked.upgrade) recordUpgrade(record, asked.upgrade, end.progress);
    Object.assign(record.status, { step: undefined, waitingFor: '' });
    // A saga that was terminated is started again.
    if (end.terminated || end.duplicate) {
      return sleep('1s', { summary: 'Wait before the maintenance goes on' });
    }
    record.sagas = [];
    if (isWanted()) this.finish(asked, end);
    this.changed();
  }

  private finish(asked: Maintenance, { cancelled, failure, progress }: ChildEnd): void {
    const { metadata, status } = this.record;
    if (cancelled && asked.state !== 'Uncordoning') return this.request({ action: 'uncordon' });
    const problem =
      failure?.message ??
      (progress?.footprint.drainTimedOut ? 'Its drain ran out of time, so pods may be left.' : undefined);
    if (problem) {
      const { name, uid } = metadata;
      log.warn(`The maintenance of ${name} has not gone as asked`, { machine: name, uid, cause: problem });
    }
    if (failure && asked.cause === 'heal') return this.giveUpHealing(asked, failure.message);
    status.maintenance =
      failure || asked.state === 'Draining'
        ? { ...asked, state: 'Drained', problem, log: failure?.log }
        : undefined;
  }

  /** The maintenance ends and leaves no cordon, because either would keep the pool from its next remedy. */
  private giveUpHealing({ state, by, wasCordoned }: Maintenance, problem: string): void {
    const { record } = this;
    logMachineEvent(record, 'reboot', Date.now(), by, `The reboot has not healed it. ${problem}`);
    record.status.maintenance = undefined;
    if (state === 'Rebooting' && !wasCordoned) this.request({ action: 'uncordon', by });
  }
}
