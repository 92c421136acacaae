import { LIMITS } from '../limits';
import type { MachineSpec } from '../machine';
import type { PoolRecord } from './members';
import { providersOf } from './placements';

/** Why the pool cannot take a machine with this spec, if it cannot. Its replacement must be able to do the same job. */
export function poolAdoptionConflict(
  { metadata, spec, deletion }: PoolRecord,
  machine: Pick<MachineSpec, 'provider' | 'cluster' | 'roles'>,
): string | undefined {
  const pool = `The pool ${metadata.name}`;
  if (deletion) return `${pool} is being deleted.`;
  if (spec.replicas >= LIMITS.replicas) return `${pool} is full.`;
  const field = (['provider', 'cluster', 'roles'] as const).find((each) =>
    each === 'provider'
      ? !providersOf(spec).includes(machine.provider)
      : String(spec.template[each]) !== String(machine[each]),
  );
  return (
    field &&
    `${pool} has the ${field} ${String(spec.template[field] ?? 'none')}, and not ${String(machine[field] ?? 'none')}.`
  );
}
