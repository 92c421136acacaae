import {
  ActivityCancellationType,
  CancellationScope,
  log,
  proxyActivities,
  setHandler,
} from '@temporalio/workflow';
import type { Activities } from '../../activities';
import {
  afterRequest,
  foundingFor,
  type FoundingRequest,
  isUntimely,
} from '../../model/cluster/managed/founding';
import type { ClusterRecord } from '../../model/stored/owners';
import { foundingRequest } from '../messages/definitions';
import { rejection } from '../messages/rejections';
import { showDetails } from '../runtime/details';
import { upsertMemo } from '../runtime/memo';
import { watchOptions } from '../runtime/watch-options';

const OPTIONAL_FIELDS = ['version', 'window', 'snapshotError', 'nextSnapshotAt', 'snapshotMissedAt'] as const;

/** The part of `cluster/<name>` that founds and upgrades a managed cluster. It runs beside the watch on its Nodes. */
export class ClusterReconciler {
  private round?: CancellationScope;

  /** `onChange` is called when the workflow's main loop has to look at the record again. */
  constructor(
    private readonly record: ClusterRecord,
    private readonly onChange: () => void,
  ) {
    setHandler(foundingRequest, (_, request) => this.changeFounding(request), {
      validator(clusterUid: string, request: FoundingRequest) {
        if (clusterUid !== record.metadata.uid) throw rejection('NotFound', 'It has another UID.');
        const founding = foundingFor(record, request);
        if (isUntimely(record, request) || afterRequest(founding, request, new Date()) === founding) {
          throw rejection('Unchanged', 'It is decided already.', founding);
        }
      },
    });
  }

  /** Starts the plan again from the record as it is now. */
  wake(): void {
    const { record } = this;
    record.status.stalled = false;
    record.status.window = undefined;
    this.showPendingSnapshot();
    this.round?.cancel();
  }

  /** Runs until the cluster is being deleted, or until `shouldStop` holds. */
  async run(shouldStop: () => boolean): Promise<void> {
    const { record } = this;
    for (let failoverMs: number | undefined; !record.deletion && !shouldStop();) {
      const { reconcileCluster } = proxyActivities<Activities>({
        ...watchOptions(failoverMs),
        cancellationType: ActivityCancellationType.TRY_CANCEL,
        summary: (
          record.status.waitingFor || 'Keep the version, the add-ons and the certificates current'
        ).slice(0, 100),
      });
      const scope = (this.round = new CancellationScope());
      const result = await scope
        .run(() => reconcileCluster(record))
        .catch((error: unknown) => {
          if (!scope.consideredCancelled) throw error;
        });
      if (!result || record.deletion) continue;
      failoverMs = result.failoverMs;
      record.managed = result.managed;
      // A field that is undefined does not survive the trip through JSON, so these are cleared first.
      for (const field of OPTIONAL_FIELDS) record.status[field] = undefined;
      Object.assign(record.status, result.status);
      this.showPendingSnapshot();
      upsertMemo({ record, status: record.status });
      showDetails([record.status.phase, record.status.waitingFor || record.status.message]);
    }
    if (!record.deletion) this.onChange();
  }

  private showPendingSnapshot(): void {
    const { status, snapshotRequests, managed } = this.record;
    status.snapshotPending = snapshotRequests !== managed!.snapshotsServed;
  }

  private changeFounding(request: FoundingRequest): NonNullable<ClusterRecord['founding']> {
    const { record } = this;
    const { name } = record.metadata;
    const founding = afterRequest(foundingFor(record, request), request, new Date());
    if (request.restores) record.restore!.founding = founding;
    else [record.founding, record.status.foundedAt] = [founding, founding.foundedAt];
    if (founding.foundedAt) {
      log.info(`cluster ${name} is founded${request.restores ? ' again, from a snapshot' : ''}`, {
        cluster: name,
        machine: request.machine.name,
        uid: request.machine.uid,
      });
    }
    upsertMemo({ record, status: record.status });
    this.wake();
    this.onChange();
    return founding;
  }
}
