// Makes a Cluster that has gone, or that this installation has never had, and its control-plane pools, from a snapshot.
import type { SnapshotFile } from '../../io/snapshots/catalog';
import type { ClusterKeys } from '../../kubernetes/managed/keys';
import type { SnapshotNote } from '../../kubernetes/restore/snapshot';
import type { ClusterInventory } from '../../model/cluster/managed/inventory';
import { applyChange, type OwnerChange } from '../../model/kinds/owner-changes';
import { NO_UID } from '../../model/manifests/assumptions';
import { sentenceOf, TenureError } from '../../model/problem';
import type { ClusterRecord, PoolRecord } from '../../model/stored/owners';
import type { Grant } from '../access';
import type { Backend } from '../backend';
import { refuseIf } from '../http/problems';
import { newMetadata, type Services } from '../kinds/routes';
import { admitPool } from '../pools/admission';
import { assertEndpointIsFree } from './virtual-ips';

const LISTED_POLL_MS = 200;

/** Returns the records that would be made. The cluster keeps its UID, and with that its folder of snapshots. */
export async function planReturn(
  { backend }: Services,
  note: SnapshotNote,
  file: SnapshotFile,
  grant: Grant,
): Promise<ClusterInventory> {
  const { metadata, managed, founding } = note.cluster;
  // The snapshot before an upgrade has that upgrade in its manifest, which nobody has asked for here.
  const spec = { ...note.cluster.spec, version: managed!.controlPlaneVersion };
  const cluster: ClusterRecord = {
    metadata: newMetadata(metadata, grant, backend.clock, metadata.uid),
    // This configuration may know the store by another name.
    spec: spec.snapshots?.store ? { ...spec, snapshots: { ...spec.snapshots, store: file.store } } : spec,
    managed: { ...managed!, snapshotsServed: undefined, snapshotFailedAt: undefined },
    founding,
    status: {
      phase: 'Running',
      state: 'Unreachable',
      message: 'It is being restored.',
      waitingFor: '',
      machines: 0,
      foundedAt: founding?.foundedAt,
    },
  };
  await assertEndpointIsFree(backend, cluster, grant);

  const pools: PoolRecord[] = [];
  for (const pool of note.pools) {
    const { name } = pool.metadata;
    const existing = await backend.use((store) => store.pools.read(name));
    // An earlier request may have got as far as the pools.
    refuseIf(
      existing &&
        existing.spec.template.cluster !== metadata.name &&
        `The snapshot's pool ${name} has the name of another. Remove that one first.`,
    );
    const given = { metadata: newMetadata(pool.metadata, grant, backend.clock), spec: pool.spec };
    const admitted = await admitPool(backend, given, undefined, { grant, assumeCluster: true }).catch(
      (error: unknown) => {
        if (!(error instanceof TenureError) || error.status >= 500) throw error;
        throw new TenureError(409, `The snapshot's pool ${name} cannot work here. ${sentenceOf(error)}`);
      },
    );
    const { appliedReplicas = admitted.appliedReplicas, beforeAdoption } = pool;
    pools.push({ ...admitted, version: spec.version, appliedReplicas, beforeAdoption });
  }
  return { cluster, pools, machines: [] };
}

/**
 * The keys come first, or the cluster's workflow would run without any. The pools come before the cluster, because the
 * restore needs them, and make no machine until it is there. So a request that is cut short can be repeated.
 */
export function bringBack(
  backend: Backend,
  { cluster, pools }: ClusterInventory,
  note: SnapshotNote,
  change: OwnerChange,
): Promise<ClusterRecord> {
  const { uid } = cluster.metadata;
  applyChange(cluster, change, new Date(backend.clock.now()));
  return backend.use(async (store) => {
    await store.keys.putOnce(uid, note.keys);
    // Temporal takes a moment to forget the workflow that held them before the cluster's delete.
    refuseIf(
      !(await store.keys.readSealed(uid)) && 'The cluster has only just been deleted. Try again in a minute.',
    );
    refuseIf(
      (await store.keys.read<ClusterKeys>(uid)).serverCa.key !== note.keys.serverCa.key &&
        'This installation has other keys for the cluster.',
    );
    for (const pool of pools) await store.pools.put(pool);
    // The restore's first steps look for them in the list.
    const isListed = (listed: PoolRecord[]): boolean =>
      pools.every((pool) =>
        listed.some(({ metadata, deletion }) => metadata.name === pool.metadata.name && !deletion),
      );
    while (!isListed(await store.pools.list())) await store.clock.sleep(LISTED_POLL_MS);
    return store.clusters.put(cluster, { ownerUid: NO_UID });
  });
}
