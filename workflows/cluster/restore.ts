import {
  ActivityCancellationType,
  CancellationScope,
  condition,
  log,
  proxyActivities,
} from '@temporalio/workflow';
import type { Activities } from '../../activities';
import type { RestoreProgress } from '../../activities/restore';
import { logEvent } from '../../model/audit/event-log';
import type { RestoreStepName } from '../../model/cluster/restore/schema';
import { endRestore, isRestoring } from '../../model/cluster/restore/state';
import { LIMITS } from '../../model/limits';
import type { ClusterRecord } from '../../model/stored/owners';
import { upsertMemo } from '../runtime/memo';
import { watchOptions } from '../runtime/watch-options';

/**
 * The restore saga, whose steps are the activities of the same names. The first two change nothing in the cluster, so a
 * cancel or a failure there has nothing to undo. Each step can run twice.
 */
export const RESTORE_STEPS: { name: RestoreStepName; summary: string }[] = [
  { name: 'verifySnapshot', summary: "Read the whole snapshot, and check that it is this cluster's" },
  { name: 'savePresentState', summary: 'Take a last snapshot, if any etcd member answers' },
  // This is the point of no return.
  { name: 'stopControlPlane', summary: 'Destroy the old control plane, and make sure that it is off' },
  { name: 'startControlPlane', summary: 'Wait for a new machine to start from the snapshot' },
  { name: 'growControlPlane', summary: 'Wait for the other control-plane machines to join' },
];

/**
 * The part of `cluster/<name>` that restores a managed cluster. Its whole state is in the cluster's record, so it goes
 * on after a continue-as-new, a termination or a move. It is not a workflow of its own, because a cancel, a delete and
 * the point of no return have to be put in one order, and the cluster's workflow takes those requests.
 */
export class ClusterRestorer {
  private round?: CancellationScope;

  /** `onChange` is called when the rest of the workflow has to look at the record again. */
  constructor(
    private readonly record: ClusterRecord,
    private readonly onChange: () => void,
  ) {}

  /** Starts the current step again, from the record as it is now. */
  wake(): void {
    const { record } = this;
    if (record.deletion) endRestore(record, 'Cancelled', 'The cluster is being deleted.', new Date());
    this.round?.cancel();
  }

  async run(): Promise<never> {
    const { record } = this;
    for (;;) {
      await condition(() => isRestoring(record));
      const index = RESTORE_STEPS.findIndex(({ name }) => name === record.status.restore!.step);
      const { name, summary } = RESTORE_STEPS[index]!;
      const activities = proxyActivities<Activities>({
        ...watchOptions(10_000),
        cancellationType: ActivityCancellationType.TRY_CANCEL,
        summary,
      });
      const scope = (this.round = new CancellationScope());
      const progress = await scope
        .run(() => activities[name](record))
        .catch((error: unknown) => {
          if (!scope.consideredCancelled) throw error;
        });
      // A result can arrive together with the request that has made it worthless, such as a cancel.
      if (!progress || scope.consideredCancelled) continue;
      this.round = undefined;
      this.note(progress, RESTORE_STEPS[index + 1]?.name);
      this.onChange();
      upsertMemo({ record, status: record.status });
    }
  }

  private note(progress: RestoreProgress, next: RestoreStepName | undefined): void {
    const { record } = this;
    const [restore, shown] = [record.restore!, record.status.restore!];
    if (progress.kind === 'failed') return this.end('Failed', progress.message);
    Object.assign(restore, progress.found);
    if (progress.kind === 'waiting') {
      return void Object.assign(shown, { message: progress.message, stalled: progress.stalled });
    }
    if (progress.saved) {
      [shown.savedAs, record.status.snapshots] = [progress.saved.id, progress.saved.snapshots];
    }
    if (!next) return this.end('Succeeded', `The cluster runs with the data of ${restore.snapshot.time}.`);

    Object.assign(shown, { step: next, message: '', stalled: false });
    if (next === 'stopControlPlane') {
      restore.committedAt = new Date().toISOString();
      Object.assign(record.status, { state: 'Unreachable', message: 'It is being restored.' });
    }
    if (next === 'startControlPlane') restore.founding = {};
    if (next === 'growControlPlane') {
      Object.assign(record.status, { state: 'Unknown', message: 'Not checked yet.' });
    }
    // The snapshot has the add-ons of its own time.
    if (restore.committedAt) record.managed!.addons = undefined;
  }

  private end(phase: 'Succeeded' | 'Failed', message: string): void {
    const { record } = this;
    const { name } = record.metadata;
    const [now, reason] = [new Date(), `The restore has ${phase.toLowerCase()}. ${message}`];
    endRestore(record, phase, message, now);
    logEvent(record, LIMITS.ownerEvents, {
      time: now.toISOString(),
      action: 'restore',
      by: `cluster/${name}`,
      reason,
    });
    log.info(`the restore of cluster ${name} has ${phase.toLowerCase()}`, { cluster: name, cause: message });
  }
}
