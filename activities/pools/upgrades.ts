import { compareVersions } from '../../model/cluster/managed/version';
import type { Upgrade } from '../../model/machine/schema';
import type { Store } from '../../store';

/** A pool that still has its version after this long keeps it, because it was too late to take that back. */
const REACHES_POOL_MS = 60_000;

/** Whether the machine's Cluster has just been given an older version, which has yet to reach its pool. */
export async function isBeingTakenBack(
  store: Store,
  { name, uid }: { name: string; uid: string },
  { version }: Upgrade,
): Promise<boolean> {
  const clusterName = (await store.machines.read(name, uid))?.spec.cluster;
  const { spec, lastChange } = (clusterName ? await store.clusters.read(clusterName) : undefined) ?? {};
  if (!spec?.version || !lastChange) return false;
  return (
    compareVersions(spec.version, version) < 0 &&
    store.clock.now() - Date.parse(lastChange.time) < REACHES_POOL_MS
  );
}
