// With ordinal naming, a pool keeps a list of names filled. Each such name is a slot.
import type { Member, PoolState } from './members';

/** The number at the end of a name. It is 0 for a random name, which ends in letters. */
export function ordinalOf(name: string): number {
  return Number(/-(\d+)$/.exec(name)?.[1] ?? 0);
}

/** A name stays the pool's when its machine is replaced. The pool gives it up only when it scales down. */
export function slotsFor({ slots, record }: PoolState, staying: Member[], replicas: number): string[] {
  const names = new Set(staying.map(({ name }) => name));
  for (const name of slots) if (names.size < replicas) names.add(name);
  for (let ordinal = 1; names.size < replicas; ordinal++) names.add(`${record.metadata.name}-${ordinal}`);
  return [...names].sort((one, other) => ordinalOf(one) - ordinalOf(other));
}
