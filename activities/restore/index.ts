// The steps of a cluster's restore from a snapshot. `workflows/cluster/restore.ts` has their order.
import { SnapshotReader, whyMisplaced } from '../../kubernetes/restore/snapshot';
import { type ClusterInventory, serverPoolsOf, serversOf } from '../../model/cluster/managed/inventory';
import { accessOf } from '../../model/cluster/managed/state';
import { restoreObstacle } from '../../model/cluster/restore/rules';
import type { RestoreStepName } from '../../model/cluster/restore/schema';
import { withServers } from '../../model/cluster/restore/state';
import { PAUSED, predatesRestore } from '../../model/installation/pause';
import { sentenceOf } from '../../model/problem';
import type { ClusterRecord, PoolRecord } from '../../model/stored/owners';
import { asOldServer } from '../../store/old-servers';
import type { Dependencies } from '../dependencies';
import { settingsOf } from '../etcd/settings';
import { NoSnapshot, takeLastSnapshot } from '../etcd/snapshots';
import { attemptSignal } from '../runtime/context';
import { stopControlPlane } from './old-control-plane';
import { follow, inventoryOf, type RestoreProgress, waiting } from './progress';

export type { RestoreProgress };

/** Each returns when its step is over, or when what it is waiting for has changed. */
export type RestoreActivities = Record<RestoreStepName, (cluster: ClusterRecord) => Promise<RestoreProgress>>;

/** A try at the last snapshot reads all of etcd. */
const SAVE_AGAIN_MS = 30_000;

const failed = (cause: string): RestoreProgress => ({
  kind: 'failed',
  message: `${cause} The cluster has not been changed.`,
});

function poolWait(stage: string, pool: PoolRecord | undefined): RestoreProgress {
  if (!pool) return waiting(`${stage} No pool makes control-plane machines. Apply one.`, true);
  const { lastFailure, message } = pool.status;
  return waiting(`${stage} Pool ${pool.metadata.name}: ${message}`, lastFailure !== undefined);
}

export function restoreActivities(dependencies: Dependencies): RestoreActivities {
  const { store, snapshotStores, credentials } = dependencies;

  async function objectionTo(inventory: ClusterInventory): Promise<RestoreProgress | undefined> {
    const { restore, status } = inventory.cluster;
    const pause = await store.pause.current();
    if (pause && predatesRestore(pause, status.restore!.startedAt)) {
      return failed('Tenure itself has been restored from a backup, and this request may be out of date.');
    }
    const obstacle = restoreObstacle(inventory, restore!.snapshot);
    return obstacle ? failed(obstacle) : pause && waiting(PAUSED, true);
  }

  return {
    async verifySnapshot(cluster) {
      const { snapshot } = cluster.restore!;
      const { uid } = cluster.metadata;
      const reader = new SnapshotReader(snapshotStores, snapshot, (await store.keys.sealing('open')).keys);
      const keys = await credentials.keysOf(uid);
      try {
        const note = await reader.verify(accessOf(cluster), keys, attemptSignal());
        const misplaced = note && whyMisplaced(note, snapshot.id, uid);
        if (misplaced) throw new Error(misplaced);
        // The snapshots of earlier releases have no settings.
        const settings = note?.settings ?? (await settingsOf(cluster, dependencies));
        return { kind: 'done', found: { settings } };
      } catch (error) {
        attemptSignal()?.throwIfAborted();
        return failed(`The snapshot ${snapshot.id} cannot be restored. ${sentenceOf(error)}`);
      }
    },

    savePresentState: (cluster) =>
      follow(
        store,
        cluster,
        async () => {
          const inventory = await inventoryOf(store, cluster);
          const objection = await objectionTo(inventory);
          if (objection) return objection;
          const saved = await takeLastSnapshot(inventory, dependencies, 'restore').catch((error: unknown) => {
            if (error instanceof NoSnapshot) return undefined;
            throw new Error(
              `Tenure cannot save the present state: ${sentenceOf(error)} Mend that, or cancel the restore.`,
            );
          });
          // The snapshot may have taken minutes, and there is no way back after this.
          const latest = saved ? await inventoryOf(store, cluster) : inventory;
          const old = withServers(cluster.restore!.old, serversOf(latest).map(asOldServer));
          return (await objectionTo(latest)) ?? { kind: 'done', found: { old }, saved };
        },
        SAVE_AGAIN_MS,
      ),

    stopControlPlane: (cluster) => follow(store, cluster, () => stopControlPlane(cluster, dependencies)),

    // The machine's own create does the work. When that finishes the founding, the workflow calls this again.
    startControlPlane: (cluster) =>
      follow(store, cluster, async () => {
        const { founder, foundedAt, resigned } = cluster.restore!.founding!;
        if (foundedAt) return { kind: 'done' };
        const machine = founder && !resigned && (await store.machines.read(founder.name, founder.uid));
        if (machine && machine.status.phase === 'Provisioning') {
          return waiting(
            `The machine ${founder.name} is starting from the snapshot. ${machine.status.waitingFor}`.trim(),
          );
        }
        const pools = serverPoolsOf(await inventoryOf(store, cluster));
        const stage = 'Waiting for a machine to start from the snapshot.';
        return poolWait(stage, pools.find(({ status }) => status.lastFailure) ?? pools[0]);
      }),

    growControlPlane: (cluster) =>
      follow(store, cluster, async () => {
        const inventory = await inventoryOf(store, cluster);
        const running = serversOf(inventory).filter(
          ({ metadata, status }) =>
            status.phase === 'Running' && !cluster.restore!.old.some(({ uid }) => uid === metadata.uid),
        );
        const short = serverPoolsOf(inventory).find(
          ({ metadata, spec }) =>
            running.filter(({ owner }) => owner?.uid === metadata.uid).length < spec.replicas,
        );
        return short
          ? poolWait('The cluster serves again, and its control plane is growing.', short)
          : { kind: 'done' };
      }),
  };
}
