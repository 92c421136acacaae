// Which of a pool's machines are broken, and which of those may be replaced now.
import { GONE_WINDOW_MS } from './changes';
import { limitsOf } from './limits';
import { isHealingSuspended, isReady, type Member, overdueAt, type PoolState, without } from './members';
import type { PoolSpec } from './schema';

export interface HealthAssessment {
  /** The machines to delete now, because they have failed or have been unhealthy for too long. */
  broken: Member[];
  /** The machines that are unhealthy and may still be serving. */
  unhealthy: Member[];
  /** More machines are unhealthy than `maxUnhealthy` allows, so none of them is replaced, unless a zone's outage explains it. */
  tooManyUnhealthy: boolean;
  /** The machines whose instances are gone, and whose replacement waits because so many are. */
  postponed: Member[];
  /** A Node has been unhealthy for too long, which must be confirmed with the cluster before its machine is replaced. */
  needsCheck: boolean;
  /** The times at which this assessment changes by itself. */
  deadlines: number[];
}

export interface HealthOptions {
  spec: PoolSpec;
  now: number;
  /** The health of the Nodes has just been read from the cluster itself. */
  checked: boolean;
  /** Whether a machine that failed to come up stays for now, so that someone can look at it. */
  keepsFailed: (member: Member) => boolean;
}

/** `live` are the machines that are not being deleted, in the order in which they should go. */
export function assessHealth(
  pool: PoolState,
  live: Member[],
  { spec, now, checked, keepsFailed }: HealthOptions,
): HealthAssessment {
  const limit = limitsOf(spec).unhealthy;
  const dueAt = new Map(pool.members.map((member) => [member, overdueAt(member, spec)]));
  const isUnhealthy = (member: Member): boolean => dueAt.get(member) !== undefined;
  const isOverdue = (member: Member): boolean => isUnhealthy(member) && dueAt.get(member)! <= now;
  const unhealthy = live.filter(isUnhealthy);
  // A machine that is being deleted still counts, or the pool would replace all of them a few at a time.
  const allUnhealthy = pool.members.filter(isUnhealthy);
  const tooManyUnhealthy = allUnhealthy.length > limit;
  // A zone that has no healthy machine left does not stop the healing of the others.
  const healthyZones = new Set(
    live.filter((member) => isReady(member) && !isUnhealthy(member)).map(({ zone }) => zone),
  );
  const unhealthyElsewhere = allUnhealthy.filter(({ zone }) => healthyZones.has(zone)).length;
  const mayReplace = ({ zone }: Member): boolean =>
    !tooManyUnhealthy || (healthyZones.has(zone) && unhealthyElsewhere <= limit);
  const { postponed, deadlines } = postponeGone(pool, live, limit, now);

  const isBroken = (member: Member): boolean => {
    if (member.notice === 'interruption') return true;
    if (isHealingSuspended(member)) return false;
    if (member.fault === 'create') return !keepsFailed(member);
    if (member.fault === 'gone') return true;
    const isConfirmed = checked || member.fault === 'unknown';
    return isOverdue(member) && isConfirmed && mayReplace(member);
  };
  return {
    broken: without(live, postponed).filter(isBroken),
    unhealthy,
    tooManyUnhealthy,
    postponed,
    needsCheck: !checked && unhealthy.some((member) => member.node && isOverdue(member)),
    deadlines: [...unhealthy.map((member) => dueAt.get(member)!), ...deadlines],
  };
}

/**
 * When many instances vanish together, the platform may be mistaken, and a person needs time to notice that. So the pool
 * replaces only a limited number of such machines in each window of time.
 */
function postponeGone(
  pool: PoolState,
  live: Member[],
  limit: number,
  now: number,
): Pick<HealthAssessment, 'postponed' | 'deadlines'> {
  const recentRemovals = (pool.goneAt ?? []).filter((time) => time > now - GONE_WINDOW_MS);
  const allowed = Math.max(0, Math.max(1, limit) - recentRemovals.length);
  const gone = live.filter(
    (member) => member.fault === 'gone' && !member.protected && !isHealingSuspended(member),
  );
  const postponed = pool.version === 1 ? [] : gone.slice(allowed);
  const deadlines = postponed.length > 0 ? recentRemovals.map((time) => time + GONE_WINDOW_MS) : [];
  return { postponed, deadlines };
}
