import {
  CancellationScope,
  condition,
  log,
  makeContinueAsNewFunc,
  proxyActivities,
  setHandler,
} from '@temporalio/workflow';
import type { Activities } from '../../activities';
import { logEvent } from '../../model/audit/event-log';
import { accessOf, isFounded } from '../../model/cluster/managed/state';
import { isBetweenControlPlanes } from '../../model/cluster/restore/state';
import { LIMITS } from '../../model/limits';
import type { ClusterRecord } from '../../model/stored/owners';
import { windowsChanged } from '../messages/definitions';
import { withCancelHandler } from '../runtime/cancellation';
import { showDetails } from '../runtime/details';
import { upsertMemo } from '../runtime/memo';
import { serveChanges } from '../runtime/owner';
import { hasVersion } from '../runtime/version';
import { watchOptions } from '../runtime/watch-options';
import { ClusterReconciler } from './managed';
import { ClusterRestorer } from './restore';
import { PendingTakeover } from './takeover';

const { dismantleCluster } = proxyActivities<Activities>({
  ...watchOptions(),
  summary: "Delete the cluster's pools and machines, worker nodes first",
});

const { snapshotBeforeDelete } = proxyActivities<Activities>({
  ...watchOptions(10_000),
  summary: 'Take a last etcd snapshot, if the cluster answers',
});

const { removeClusterKeys } = proxyActivities<Activities>({
  ...watchOptions(),
  summary: "Remove the cluster's keys",
});

/**
 * `cluster/<name>` holds a Cluster and watches its Nodes. It also founds or takes over a managed one, and upgrades and
 * restores it. On a delete, it ends after all its pools and machines.
 */
export async function cluster({ record }: { record: ClusterRecord }): Promise<void> {
  const { name } = record.metadata;
  let round: CancellationScope | undefined;
  let failoverMs: number | undefined;

  const restorer = new ClusterRestorer(record, () => {
    reconciler?.wake();
    round?.cancel();
  });
  function lookAgain(): void {
    restorer.wake();
    if (!record.deletion) round?.cancel();
  }
  let reconciler = record.managed && new ClusterReconciler(record, lookAgain);
  const takeover = new PendingTakeover(record);
  const { onCancel, shouldContinueAsNew } = serveChanges('cluster', record, () => {
    if (record.deletion) record.status.phase = 'Deleting';
    takeover.wake();
    restorer.wake();
    reconciler?.wake();
    round?.cancel();
  });
  setHandler(windowsChanged, () => {
    reconciler?.wake();
    upsertMemo({ record, status: record.status });
  });

  async function manage(): Promise<void> {
    if (!reconciler) {
      await takeover.run(shouldContinueAsNew);
      reconciler = record.managed && new ClusterReconciler(record, lookAgain);
      lookAgain();
    }
    await reconciler?.run(shouldContinueAsNew);
  }

  /** Returns true when the cluster has nothing left. */
  async function act(): Promise<boolean> {
    const { status, deletion, deleteRequests } = record;
    if (!deletion) {
      // There are no Nodes to watch before the cluster is founded, and those of a snapshot are out of date until they
      // have been repaired. Either event cancels this wait.
      if (!isFounded(record) || isBetweenControlPlanes(record)) await condition(() => false);
      const { watchNodes } = proxyActivities<Activities>({
        ...watchOptions(failoverMs),
        summary: "Watch the health of the cluster's Nodes",
      });
      const { failoverMs: wanted, ...seen } = await watchNodes(name, accessOf(record), status);
      failoverMs = wanted;
      if (seen.state !== status.state) {
        log.info(`cluster ${name} is ${seen.state}`, { cluster: name, cause: seen.message });
      }
      const hasChanged = seen.state !== status.state;
      Object.assign(status, seen);
      if (hasChanged) reconciler?.wake();
      return false;
    }
    if (record.managed?.isSetUp && !record.managed.hasLastSnapshot && hasVersion(9)) {
      const cause = await snapshotBeforeDelete(record);
      record.managed.hasLastSnapshot = true;
      if (cause) {
        const reason = `It has no snapshot from just before its delete. ${cause}`;
        logEvent(record, LIMITS.ownerEvents, {
          time: new Date().toISOString(),
          action: 'snapshot',
          by: `cluster/${name}`,
          reason,
        });
      }
      upsertMemo({ record });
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
    void manage();
    void restorer.run();
    while (!shouldContinueAsNew()) {
      showDetails([record.status.phase, record.status.waitingFor || record.status.message]);
      const scope = (round = new CancellationScope());
      const over = await scope.run(act).catch((error: unknown) => {
        if (!scope.consideredCancelled) throw error;
      });
      if (over) {
        if (record.managed || record.triedTakeover) await removeClusterKeys(record.metadata.uid);
        return log.info(`cluster ${name} is deleted`, { cluster: name });
      }
      upsertMemo({ status: record.status });
    }
    await makeContinueAsNewFunc<typeof cluster>({ memo: { record } })({ record });
  });
}
