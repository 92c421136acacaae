import { joinConfigErrors, roleErrors } from '../model/join-errors';
import type { MachineSpec } from '../model/machine';
import { clusterRefusal } from '../model/owner';
import { TenureError } from '../model/problem';
import type { Backend } from './backend';

/**
 * Refuses a machine's spec, or a pool's template, that cannot work in this installation. `at` is its path in its
 * document. `assumeCluster` is for a dry run whose cluster the same apply is about to create.
 */
export async function admit(
  backend: Backend,
  { name: machineName, spec }: { name: string; spec: MachineSpec },
  at: string,
  assumeCluster = false,
): Promise<void> {
  const errors = await backend.admission.machine(spec, at, machineName);
  const name = assumeCluster ? undefined : spec.cluster;
  const cluster = name ? await backend.use(({ clusters }) => clusters.read(name)) : undefined;
  if (cluster) {
    errors.push(...roleErrors(cluster.spec, spec, at), ...joinConfigErrors(cluster.spec, spec, at));
  } else if (name) errors.push({ field: `${at}.cluster`, message: `there is no cluster "${name}"` });
  if (errors.length > 0) throw TenureError.invalid(errors);
  const refusal = name && clusterRefusal(name, cluster);
  if (refusal) throw new TenureError(409, refusal);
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
