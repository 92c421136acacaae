// What a pool does about a machine that has been unhealthy for its timeout: it reboots it, or replaces it.
import { milliseconds } from '../duration';
import { seenOf } from './evidence';
import { type Member, type PoolState, timeoutsOf } from './members';
import type { PoolSpec } from './schema';

/** A machine that is unhealthy again within this time of its reboot has not been helped by it. */
export const RELAPSE_MS = milliseconds('1h');
/** However short its timeout is, a machine gets this long to boot. */
const BOOT_MS = milliseconds('1m');

export const healsBy = ({ healing = ['replace'] }: PoolSpec, remedy: 'reboot' | 'replace'): boolean =>
  healing.includes(remedy);

export interface Remedy {
  action: 'reboot' | 'replace';
  notBefore: number;
}

export function remedyFor(pool: PoolState, member: Member): Remedy {
  const { spec } = pool.record;
  const { healedAt, state, notice } = member;
  if (state !== 'running' || notice || !healsBy(spec, 'reboot')) return { action: 'replace', notBefore: 0 };
  if (healedAt === undefined) return { action: 'reboot', notBefore: 0 };
  if (!healsBy(spec, 'replace')) return { action: 'reboot', notBefore: healedAt + RELAPSE_MS };
  // The illness counts from its start, or a timeout of over an hour would never let a reboot count as failed.
  const isRelapse = seenOf(pool, member).some(({ from }) => from < healedAt + RELAPSE_MS);
  return { action: isRelapse ? 'replace' : 'reboot', notBefore: healedAt + BOOT_MS };
}

/**
 * When a stopped VM that is in no cluster is started. It has no Node that could prove it broken, so it is never replaced
 * for that, and a start that has failed is tried again.
 */
export function startsAt(spec: PoolSpec, { stoppedAt, healedAt = 0, inMaintenance }: Member): number {
  if (stoppedAt === undefined || inMaintenance || !healsBy(spec, 'reboot')) return Infinity;
  if (healedAt >= stoppedAt) return healedAt + RELAPSE_MS;
  return Math.max(stoppedAt + timeoutsOf(spec).get('ready')!, healedAt + BOOT_MS);
}
