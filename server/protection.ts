import { applyPoolChange, changeConflict, type OwnerChange } from '../model/owner-changes';
import type { PoolRecord } from '../model/pool/members';
import { shrinksControlPlane } from '../model/protection';
import { whyControlPlaneStays } from '../store/cascade';
import type { Backend } from './backend';
import { refuseIf } from './problems';

/** A pool does not know whether its cluster is protected. A change that the pool refuses by itself is left to it. */
export async function assertControlPlaneStays(
  backend: Backend,
  pool: PoolRecord,
  change: OwnerChange,
): Promise<void> {
  if (changeConflict('pool', pool, change)) return;
  const after = structuredClone(pool);
  applyPoolChange(after, change, new Date());
  if (!shrinksControlPlane(pool.spec, after.spec)) return;
  const label = `pool ${pool.metadata.name}`;
  refuseIf(await backend.use((store) => whyControlPlaneStays(store, label, pool.spec.template)));
}
