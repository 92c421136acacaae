// The steps of a cluster's restore from a snapshot. `workflows/cluster/restore.ts` has their order.
import { SnapshotReader, whyMisplaced } from '../../kubernetes/restore/snapshot';
import { type ClusterInventory, serverPoolsOf, serversOf } from '../../model/cluster/managed/inventory';
import { accessOf } from '../../model/cluster/managed/state';
import { foundingPoolsOf, restoreObstacle } from '../../model/cluster/restore/rules';
import type { RestoreStepName } from '../../model/cluster/restore/schema';
import { withServers } from '../../model/cluster/restore/state';
import { PAUSED, predatesRestore } from '../../model/installation/pause';
import { sentenceOf } from '../../model/problem';
import type { MachineRecord } from '../../model/stored/machine';
import type { ClusterRecord, PoolRecord } from '../../model/stored/owners';
import { asOldServer } from '../../store/old-servers';
import type { Dependencies } from '../dependencies';
import { settingsOf } from '../etcd/settings';
import { mayYetBePruned, NoSnapshot, type Saved, takeLastSnapshot } from '../etcd/snapshots';
import { attemptSignal } from '../runtime/context';
import { stopControlPlane } from './old-control-plane';
import { follow, inventoryOf, type RestoreProgress, waiting } from './progress';

export type { RestoreProgress };

/** Each returns when its step is over, or when what it is waiting for has changed. */
export type RestoreActivities = Record<RestoreStepName, (cluster: ClusterRecord) => Promise<RestoreProgress>>;

/** A try at the last snapshot reads all of etcd. */
const SAVE_AGAIN_MS = 30_000;
/** A list of snapshots reads the header of each. */
const LIST_AGAIN_MS = 15_000;
/** A small control plane can be away for this long while a machine joins it. */
const JOIN_OUTAGE_MS = 120_000;

const AFTER_ANOTHER = 'The restore whose place it took was past its point of no return, so ask for another.';
const MAY_BE_PRUNED =
  'The snapshot is beyond keepSnapshots. Waiting a few minutes to be sure that it is not being removed.';
const DOES_NOT_ANSWER =
  'The restored control plane does not answer. If it has failed for good, ask for the restore again.';

const failed = ({ restore }: ClusterRecord, cause: string): RestoreProgress => ({
  kind: 'failed',
  message: `${cause} ${restore!.committedAt ? AFTER_ANOTHER : 'The cluster has not been changed.'}`,
});

const newServersOf = (inventory: ClusterInventory): MachineRecord[] =>
  serversOf(inventory).filter(
    ({ metadata }) => !inventory.cluster.restore!.old.some(({ uid }) => uid === metadata.uid),
  );

/** `hasTried` is false while the pool's failures are those of the old control plane, which need nobody any more. */
function poolWait(stage: string, pool: PoolRecord | undefined, hasTried = true): RestoreProgress {
  if (!pool) {
    return waiting(`${stage} No pool makes control-plane machines. Apply one, or scale it up.`, true);
  }
  const { lastFailure, message } = pool.status;
  return waiting(`${stage} Pool ${pool.metadata.name}: ${message}`, hasTried && lastFailure !== undefined);
}

export function restoreActivities(dependencies: Dependencies): RestoreActivities {
  const { store, snapshotStores, credentials } = dependencies;

  async function objectionTo(inventory: ClusterInventory): Promise<RestoreProgress | undefined> {
    const { cluster } = inventory;
    const { restore, status } = cluster;
    const pause = await store.pause.current();
    if (pause && predatesRestore(pause, status.restore!.startedAt)) {
      return failed(
        cluster,
        'Tenure itself has been restored from a backup, and this request may be out of date.',
      );
    }
    const obstacle = restoreObstacle(inventory, restore!.snapshot);
    return obstacle ? failed(cluster, obstacle) : pause && waiting(PAUSED, true);
  }

  return {
    async verifySnapshot(cluster) {
      // This comes first, so that a snapshot that has been read stays there for the new control plane.
      const settled = await follow(
        store,
        cluster,
        async () =>
          (await mayYetBePruned(cluster, dependencies)) ? waiting(MAY_BE_PRUNED) : { kind: 'done' },
        LIST_AGAIN_MS,
      );
      if (settled.kind !== 'done') return settled;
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
        return failed(cluster, `The snapshot ${snapshot.id} cannot be restored. ${sentenceOf(error)}`);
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
          let saved: Saved | undefined;
          try {
            saved = await takeLastSnapshot(inventory, dependencies, 'restore');
          } catch (error) {
            const cause = `Tenure cannot save the present state: ${sentenceOf(error)}`;
            if (!(error instanceof NoSnapshot)) {
              return waiting(`${cause} Mend that, or cancel the restore.`, true);
            }
          }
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
        const inventory = await inventoryOf(store, cluster);
        const pools = foundingPoolsOf(inventory);
        const hasTried = Boolean(founder) || newServersOf(inventory).some(({ status }) => status.failure);
        const stage = 'Waiting for a machine to start from the snapshot.';
        return poolWait(stage, pools.find(({ status }) => status.lastFailure) ?? pools[0], hasTried);
      }),

    growControlPlane(cluster) {
      const { message, stalled } = cluster.status.restore!;
      let answeredAt = stalled && message === DOES_NOT_ANSWER ? 0 : store.clock.now();
      return follow(store, cluster, async () => {
        const inventory = await inventoryOf(store, cluster);
        const running = newServersOf(inventory).filter(({ status }) => status.phase === 'Running');
        const short = serverPoolsOf(inventory).find(
          ({ metadata, spec }) =>
            running.filter(({ owner }) => owner?.uid === metadata.uid).length < spec.replicas,
        );
        if (!short) return { kind: 'done' };
        // The cluster's watcher changes the state without starting this step again.
        const current = await store.clusters.read(cluster.metadata.name);
        if (current?.status.state === 'Unreachable') {
          return waiting(DOES_NOT_ANSWER, store.clock.now() - answeredAt > JOIN_OUTAGE_MS);
        }
        answeredAt = store.clock.now();
        return poolWait('The cluster serves again, and its control plane is growing.', short);
      });
    },
  };
}
