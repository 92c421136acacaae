import { joinConfigErrors, roleErrors } from '../model/join-errors';
import type { MachineSpec } from '../model/machine';
import { evenEtcdWarning } from '../model/managed/inventory';
import { withVersion } from '../model/managed/version';
import { type ClusterRecord, clusterRefusal } from '../model/owner';
import type { PoolRecord } from '../model/pool/members';
import { TenureError } from '../model/problem';
import { isServer } from '../model/roles';
import type { Backend } from './backend';

/** Stands for `{{version}}` in a dry run whose cluster does not exist yet. */
const ANY_VERSION = 'v1.34.0';

/**
 * Refuses a machine's spec, or a pool's template, that cannot work in this installation, and returns its cluster. `at` is
 * its path in its document. `assumeCluster` is for a dry run whose cluster the same apply is about to create.
 */
export async function admit(
  backend: Backend,
  { name: machineName, spec }: { name: string; spec: MachineSpec },
  at: string,
  assumeCluster = false,
): Promise<ClusterRecord | undefined> {
  const name = assumeCluster ? undefined : spec.cluster;
  const cluster = name ? await backend.use(({ clusters }) => clusters.read(name)) : undefined;
  const version = assumeCluster ? ANY_VERSION : cluster?.spec.version;
  const errors = await backend.admission.machine(withVersion(spec, version), at, machineName);
  if (cluster) {
    errors.push(...roleErrors(cluster.spec, spec, at), ...joinConfigErrors(cluster.spec, spec, at));
  } else if (name) errors.push({ field: `${at}.cluster`, message: `there is no cluster "${name}"` });
  if (errors.length > 0) throw TenureError.invalid(errors);
  const refusal = name && clusterRefusal(name, cluster);
  if (refusal) throw new TenureError(409, refusal);
  return cluster;
}

/** Returns the warnings about a pool that has just been changed. */
export async function poolWarnings(backend: Backend, pool: PoolRecord): Promise<string[] | undefined> {
  const { cluster: name, roles } = pool.spec.template;
  if (!name || !isServer(roles)) return undefined;
  return backend.use(async (store) => {
    const cluster = await store.clusters.read(name);
    // Tenure does not know all the members of any other cluster.
    if (!cluster?.managed) return undefined;
    const others = (await store.pools.list()).filter(
      ({ metadata, spec }) => spec.template.cluster === name && metadata.name !== pool.metadata.name,
    );
    const warning = evenEtcdWarning({
      cluster,
      pools: [pool, ...others],
      machines: await store.lists.all({ cluster: name }),
    });
    return warning ? [warning] : undefined;
  });
}

/** Call this after a write. The cluster's delete may have begun in between, and may have missed the new resource. */
export async function refuseIfClusterCloses(
  backend: Backend,
  cluster: string | undefined,
  undo: () => Promise<unknown>,
): Promise<void> {
  const refusal = cluster && (await backend.use((store) => store.clusterRefusal(cluster)));
  if (!refusal) return;
  await undo();
  throw new TenureError(409, refusal);
}
