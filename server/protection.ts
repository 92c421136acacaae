// Refuses what a protection covers beyond its own resource. A workflow sees only its own record, so the API checks this.
import type { MachineSpec } from '../model/machine';
import { applyPoolChange, changeConflict, type OwnerChange } from '../model/owner-changes';
import type { PoolRecord } from '../model/pool/members';
import { controlPlaneIsProtected, shrinksControlPlane } from '../model/protection';
import { isServer } from '../model/roles';
import type { Backend } from './backend';
import { refuseIf } from './problems';

/** `label` names the machine or the pool with this spec, of which a request would take something away. */
export async function assertNoProtectedControlPlane(
  backend: Backend,
  label: string,
  { cluster: name, roles }: MachineSpec,
): Promise<void> {
  if (!name || !isServer(roles)) return;
  const cluster = await backend.use(({ clusters }) => clusters.read(name));
  refuseIf(cluster?.spec.protected && controlPlaneIsProtected(label, name));
}

/** A change that the pool refuses by itself is left to it. */
export async function assertControlPlaneStays(
  backend: Backend,
  pool: PoolRecord,
  change: OwnerChange,
): Promise<void> {
  if (changeConflict('pool', pool, change)) return;
  const after = structuredClone(pool);
  applyPoolChange(after, change, new Date());
  if (!shrinksControlPlane(pool.spec, after.spec)) return;
  await assertNoProtectedControlPlane(backend, `pool ${pool.metadata.name}`, pool.spec.template);
}
