// Whether a pool's work has come to a halt at a machine that only a person can release.
import { follows, isHealingSuspended, type PoolState } from './members';
import type { Plan } from './plan';
import type { PoolStatus } from './schema';

/** Whether the pool is changing any of its machines, or is about to. */
export function isAtWork({ members }: PoolState, plan: Plan): boolean {
  return (
    plan.add + plan.remove.length + (plan.rollingReboot?.next.length ?? 0) > 0 ||
    plan.upgrade.next !== undefined ||
    members.some(({ state, rebooting, upgrade }) => state !== 'running' || rebooting || upgrade)
  );
}

/** Whether nothing is left to do but to delete machines that are protected. */
export function isHeldByProtection({ members }: PoolState, plan: Plan): boolean {
  return (
    plan.protected.length > 0 &&
    plan.add + plan.remove.length === 0 &&
    !members.some(({ state }) => state === 'starting' || state === 'leaving')
  );
}

/** Work that is paused or waits for its window is held up by no maintenance, which may well be over by then. */
export function holdUpOf(pool: PoolState, plan: Plan, updated: number): PoolStatus['heldUpBy'] {
  const { record, members } = pool;
  if (!follows(pool, 9)) return undefined;
  if (isHeldByProtection(pool, plan)) return { machine: plan.protected[0]!.name, reason: 'Protection' };
  const { gate, rollingReboot, unproven, backoff } = plan;
  const hasWork = members.length > Math.min(updated, record.spec.replicas) || rollingReboot !== undefined;
  const waitsForTime = !gate.isOpen || backoff || unproven.length + (rollingReboot?.unproven.length ?? 0) > 0;
  if (!hasWork || waitsForTime || record.paused || isAtWork(pool, plan)) return undefined;
  const drained = members.find(isHealingSuspended);
  return drained && { machine: drained.name, reason: 'Maintenance' };
}
