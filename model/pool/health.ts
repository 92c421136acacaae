// Which of a pool's machines are broken, and which of those may be replaced now.
import { isServer } from '../machine/roles';
import { GONE_WINDOW_MS } from './changes';
import { outageOf, proofAgainst, seenOf, SILENCE_SPREAD_MS } from './evidence';
import { limitsOf } from './limits';
import {
  follows,
  isHealingSuspended,
  isOutOfReach,
  isReady,
  type Member,
  overdueAt,
  type PoolState,
  without,
} from './members';
import { remedyFor, startsAt } from './remedies';
import type { PoolSpec } from './schema';

export interface HealthAssessment {
  /** The machines to delete now, because they have failed or have been unhealthy for too long. */
  broken: Member[];
  /** The machines to reboot or to start now, in the hope that this heals them. */
  ailing: Member[];
  /** The machines that are unhealthy and may still be serving. */
  unhealthy: Member[];
  /** More machines are unhealthy than `maxUnhealthy` allows, so none of them is replaced, unless a zone's outage explains it. */
  tooManyUnhealthy: boolean;
  /** The unhealthy machines that are not alone in that. Their timeouts do not run. */
  excused: Member[];
  /** The machines that a scale-down or a rollout must not take yet, because they are in maintenance or may be only cut off. */
  spared: Member[];
  /** The machines whose instances are gone, and whose replacement waits because so many are. */
  postponed: Member[];
  /** The pool has to read its Nodes from the cluster, because it replaces a machine only for what it has seen itself. */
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
  const measures = follows(pool, 5);
  const isOverdue = (member: Member): boolean =>
    measures && member.node
      ? proofAgainst(pool, member) !== undefined
      : isUnhealthy(member) && dueAt.get(member)! <= now;
  const unhealthy = live.filter(isUnhealthy);
  // A machine that is being deleted or rebooted still counts, or the pool would get to all of them a few at a time.
  const allUnhealthy = pool.members.filter((member) => isUnhealthy(member) || member.rebooting === 'heal');
  const tooManyUnhealthy = allUnhealthy.length > limit;
  // A zone that has no healthy machine left does not stop the healing of the others.
  const healthyZones = new Set(
    live.filter((member) => isReady(member) && !isUnhealthy(member)).map(({ zone }) => zone),
  );
  const unhealthyElsewhere = allUnhealthy.filter(({ zone }) => healthyZones.has(zone)).length;
  const inOutage = new Set(unhealthy.filter((member) => outageOf(pool, member)));
  const outageZones = new Set([...inOutage].map(({ zone }) => zone));
  // The Node of an interrupted machine is not watched, so it counts as part of any outage around it.
  const isExcused = (member: Member): boolean =>
    (member.node ? inOutage.has(member) : outageZones.has(member.zone)) ||
    (tooManyUnhealthy && !(healthyZones.has(member.zone) && unhealthyElsewhere <= limit));
  const isSeenAlone = (member: Member): boolean =>
    checked && !isExcused(member) && seenOf(pool, member).some(({ seenMs }) => seenMs >= SILENCE_SPREAD_MS);
  const isSpared = (member: Member): boolean =>
    inOutage.has(member) || (isOutOfReach(member.node) && !isSeenAlone(member));
  const { postponed, deadlines } = postponeGone(pool, live, limit, now);

  const needsRemedy = (member: Member): boolean => {
    if (member.notice === 'interruption') return true;
    if (isHealingSuspended(member)) return false;
    if (member.fault === 'create') return !keepsFailed(member);
    if (member.fault === 'gone') return true;
    // A protected machine is only named, so what is known about it need not be fresh.
    const isConfirmed = checked || member.fault === 'unknown' || (measures && Boolean(member.protected));
    return isOverdue(member) && isConfirmed && !isExcused(member);
  };
  const remedies = without(live, postponed)
    .filter(needsRemedy)
    .map((member) => ({ member, ...remedyFor(pool, member) }));
  const dueFor = (wanted: 'reboot' | 'replace'): Member[] =>
    remedies.flatMap(({ member, action, notBefore }) =>
      action === wanted && notBefore <= now ? member : [],
    );
  const broken = dueFor('replace');
  const stopped = live.filter(({ stoppedAt }) => stoppedAt !== undefined);
  const ailing = [
    ...(checked ? dueFor('reboot') : []),
    ...stopped.filter((member) => startsAt(spec, member) <= now),
  ];
  const isHealing = live.some(({ rebooting }) => rebooting === 'heal');
  deadlines.push(
    ...remedies.map(({ notBefore }) => notBefore),
    ...stopped.map((each) => startsAt(spec, each)),
  );
  return {
    broken,
    ailing: isServer(spec.template.roles) ? ailing.slice(0, isHealing ? 0 : 1) : ailing,
    unhealthy,
    tooManyUnhealthy,
    excused: unhealthy.filter(isExcused),
    // A pool that is told to keep nothing has no choice to make.
    spared:
      measures && spec.replicas > 0
        ? without(
            [...unhealthy.filter(isSpared), ...live.filter(({ inMaintenance }) => inMaintenance)],
            broken,
          )
        : [],
    postponed,
    needsCheck: unhealthy.some((member) => member.node && (measures || (!checked && isOverdue(member)))),
    deadlines: measures ? deadlines : [...unhealthy.map((member) => dueAt.get(member)!), ...deadlines],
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
