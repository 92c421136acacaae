import { runsEtcd } from '../../model/machine/roles';
import { placementsByZone } from '../../model/pool/placements';
import type { PoolRecord } from '../../model/stored/owners';
import type { Backend } from '../backend';
import { assertProvidersCan, type Platforms } from '../backend/platforms';
import { refuseIf } from '../http/problems';

export function assertCanReboot(platforms: Platforms, { spec }: PoolRecord): Promise<void> {
  const providers = placementsByZone(spec).flatMap((zone) => zone.map((each) => each.spec.provider));
  return assertProvidersCan(platforms, providers, 'reboot');
}

/** Refuses a rolling reboot that could only drain its first machine, and would then wait for ever. */
export async function assertPoolCanReboot(
  backend: Backend,
  platforms: Platforms,
  pool: PoolRecord,
): Promise<void> {
  await assertCanReboot(platforms, pool);
  const { cluster: name, roles } = pool.spec.template;
  const cluster = name === undefined ? undefined : await backend.use(({ clusters }) => clusters.read(name));
  // Tenure does not know all the members of any other cluster.
  const isOwn = cluster?.managed ?? cluster?.status.controlPlaneOwner === 'tenure';
  if (!cluster || !isOwn || !runsEtcd(cluster.spec, roles)) return;
  const machines = await backend.use(({ fleet }) => fleet.machines({ cluster: name }));
  const members = machines.filter(({ spec }) => runsEtcd(cluster.spec, spec.roles)).length;
  refuseIf(
    members < 3 &&
      `A reboot needs three etcd members, or etcd loses its quorum, and the cluster ${name} has ${members}. Add some, or replace its machines with tenure rollout restart.`,
  );
}
