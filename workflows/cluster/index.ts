import {
  CancellationScope,
  log,
  makeContinueAsNewFunc,
  proxyActivities,
  upsertMemo,
} from '@temporalio/workflow';
import type { Activities } from '../../activities';
import type { ClusterRecord } from '../../model/owner';
import { withCancelHandler } from '../runtime/cancellation';
import { showDetails } from '../runtime/details';
import { serveChanges } from '../runtime/owner';
import { watchOptions } from '../runtime/watch-options';

const { dismantleCluster } = proxyActivities<Activities>({
  ...watchOptions(),
  summary: "Delete the cluster's pools and machines, worker nodes first",
});

/** `cluster/<name>` holds a Cluster and watches its Nodes. On a delete, it ends after all its pools and machines. */
export async function cluster({ record }: { record: ClusterRecord }): Promise<void> {
  const { name } = record.metadata;
  let round: CancellationScope | undefined;
  let failoverMs: number | undefined;

  const { onCancel, shouldContinueAsNew } = serveChanges('cluster', record, () => {
    if (record.deletion) record.status.phase = 'Deleting';
    round?.cancel();
  });

  /** Returns true when the cluster has nothing left. */
  async function act(): Promise<boolean> {
    const { spec, status, deletion, deleteRequests } = record;
    if (!deletion) {
      const { watchNodes } = proxyActivities<Activities>({
        ...watchOptions(failoverMs),
        summary: "Watch the health of the cluster's Nodes",
      });
      const { failoverMs: wanted, ...seen } = await watchNodes(name, spec, status);
      failoverMs = wanted;
      if (seen.state !== status.state) {
        log.info(`cluster ${name} is ${seen.state}`, { cluster: name, cause: seen.message });
      }
      Object.assign(status, seen);
      return false;
    }
    const left = await dismantleCluster(name, {
      deletion,
      resume: record.servedRequests !== deleteRequests,
      known: status.waitingFor,
    });
    record.servedRequests = deleteRequests;
    Object.assign(status, left);
    return left === null;
  }

  await withCancelHandler(onCancel, async () => {
    while (!shouldContinueAsNew()) {
      showDetails([record.status.phase, record.status.waitingFor || record.status.message]);
      const scope = (round = new CancellationScope());
      const over = await scope.run(act).catch((error: unknown) => {
        if (!scope.consideredCancelled) throw error;
      });
      if (over) return log.info(`cluster ${name} is deleted`, { cluster: name });
      upsertMemo({ status: record.status });
    }
    await makeContinueAsNewFunc<typeof cluster>({ memo: { record } })({ record });
  });
}
