// Finds snapshots in the stores, and not in a cluster's status, because they outlive their cluster.
import { type SnapshotFile, snapshotsIn } from '../../io/snapshots/catalog';
import type { SnapshotStores } from '../../io/snapshots/stores';
import { messageOf, TenureError } from '../../model/problem';
import type { ClusterRecord } from '../../model/stored/owners';
import { refuseIf } from '../http/problems';

/** `wanted` is the ID of the only one that is needed, for which a store that fails need not matter. */
async function search(
  stores: SnapshotStores,
  names: (string | undefined)[],
  owner: { name: string; uid?: string },
  wanted?: string,
): Promise<SnapshotFile[]> {
  const answers = await Promise.allSettled(
    [...new Set(names)].map(async (name) => snapshotsIn(await stores.get(name), owner)),
  );
  const all = answers.flatMap((answer) => (answer.status === 'fulfilled' ? answer.value : []));
  const failure = answers.find((answer) => answer.status === 'rejected');
  if (failure && !all.some(({ id }) => id === wanted)) throw new TenureError(409, messageOf(failure.reason));
  // Two stores can have the same file.
  return [...new Map(all.map((each) => [`${each.id}/${each.clusterUid}`, each])).values()].sort(
    (one, other) => (one.id < other.id ? -1 : 1),
  );
}

/** Those in the cluster's own store and in `snapshotsDir`, oldest first. */
export async function snapshotsOfCluster(
  stores: SnapshotStores,
  { metadata, spec, status }: ClusterRecord,
  wanted?: string,
): Promise<SnapshotFile[]> {
  const found = await search(stores, [undefined, spec.snapshots?.store], metadata, wanted);
  refuseIf(
    found.length === 0 &&
      Boolean(status.snapshots?.length) &&
      !spec.snapshots?.store &&
      `The snapshots of the cluster ${metadata.name} are not in the API's snapshotsDir. Give the API and the Temporal workers the same folder.`,
  );
  return found;
}

/** Those of every cluster that has had this name, in every store, oldest first. */
export function snapshotsNamed(
  stores: SnapshotStores,
  name: string,
  wanted?: string,
): Promise<SnapshotFile[]> {
  return search(stores, [undefined, ...stores.names], { name }, wanted);
}
