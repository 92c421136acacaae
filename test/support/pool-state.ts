import { type NodeCheck, noteCheck } from '../../model/pool/evidence';
import type { PoolState } from '../../model/pool/members';

/** Gives a pool a check that finds its Nodes as their machines have reported them. */
export function confirmReports(pool: PoolState, now: number, more: Partial<NodeCheck> = {}) {
  const running = pool.members.filter(({ state }) => state === 'running');
  const troubles = Object.fromEntries(running.map(({ uid, node }) => [uid, node]));
  noteCheck(pool, running, { troubles, nodeUids: {}, outages: {}, tookMs: 0, ...more }, now);
}
