// With `maxAge`, a machine that has grown old is replaced as an outdated one is.
import { milliseconds } from '../duration';
import type { Member, PoolState } from './members';
import type { PoolSpec } from './schema';

/** A protected machine never ages, because the pool would make its replacement and then have to keep both. */
export function agesAt({ maxAge }: PoolSpec, member: Pick<Member, 'createdAt' | 'protected'>): number {
  return maxAge && !member.protected ? member.createdAt + milliseconds(maxAge) : Infinity;
}

export function markAged({ record, members }: PoolState, now: number): void {
  for (const member of members.filter(({ state }) => state === 'running')) {
    if (agesAt(record.spec, member) <= now) member.aged = true;
    else if (member.aged) member.aged = undefined;
  }
}

/** When the next machine grows old. */
export function nextAging({ record, members }: PoolState): number {
  if (!record.spec.maxAge || record.paused) return Infinity;
  const young = members.filter(({ state, aged }) => state === 'running' && !aged);
  return Math.min(...young.map((member) => agesAt(record.spec, member)));
}
