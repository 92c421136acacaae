// A pool's decisions, as one pure function of what it knows.
import type { PoolSpec } from './pool';
import {
  type Backoff,
  GONE_WINDOW_MS,
  isLeaving,
  isReady,
  type Member,
  overdueAt,
  type PoolState,
  targetOf,
} from './pool-members';
import { isServer } from './roles';

export interface Plan {
  remove: Member[];
  /** How many machines to make. */
  add: number;
  /** With ordinal naming: the names to keep filled, and those of them that have no machine. */
  slots: string[];
  vacant: string[];
  /** Machines that may still be serving, and are unhealthy. */
  unhealthy: Member[];
  /** Too many are, so none of them is replaced. */
  wave: boolean;
  /** Machines whose instances are gone, and whose replacement waits because so many are. */
  postponed: Member[];
  /** Some have been unhealthy for too long, by news that has to be confirmed first. */
  needsCheck: boolean;
  backoff?: Backoff;
  /** When the mere passing of time changes the plan. */
  wakeAt: number;
}

export function limitsOf(spec: PoolSpec): { surge: number; unavailable: number; unhealthy: number } {
  const amount = (share: number | string, round: (exact: number) => number): number =>
    typeof share === 'number' ? share : round((parseInt(share) * spec.replicas) / 100);
  const surge = spec.naming === 'ordinal' ? 0 : amount(spec.maxSurge ?? 1, Math.ceil);
  const unavailable = amount(spec.maxUnavailable ?? 0, Math.floor);
  return {
    surge,
    unavailable: Math.max(unavailable, surge === 0 ? 1 : 0),
    unhealthy: amount(spec.maxUnhealthy ?? '40%', Math.ceil),
  };
}

/** `checked` says that the Nodes' health was just read from the cluster itself. */
export function plan(pool: PoolState, now: number, checked: boolean): Plan {
  const { record, members } = pool;
  const spec = record.deletion ? { ...record.spec, replicas: 0 } : record.spec;
  const limits = limitsOf(spec);
  const { revision } = targetOf(pool);
  const backoff = pool.backoff?.revision === revision ? pool.backoff : undefined;
  const resting = backoff !== undefined && now < backoff.until;
  const isUpdated = (member: Member): boolean => member.revision === revision;

  const live = members.filter((member) => !isLeaving(member)).sort(worstFirst(revision));
  const dueAt = new Map(members.map((member) => [member, overdueAt(member, spec)]));
  const unhealthy = live.filter((member) => dueAt.get(member) !== undefined);
  const wave = members.filter((member) => dueAt.get(member) !== undefined).length > limits.unhealthy;
  const overdue = new Set(unhealthy.filter((member) => dueAt.get(member)! <= now));

  // Many instances that vanish together may be a platform's mistake, which a person needs time to notice.
  const lately = (pool.goneAt ?? []).filter((time) => time > now - GONE_WINDOW_MS);
  const gone = live.filter(({ fault }) => fault === 'gone');
  const postponed =
    pool.version === 1 ? [] : gone.slice(Math.max(0, Math.max(1, limits.unhealthy) - lately.length));

  const broken = without(live, postponed).filter((member) => {
    // While the pool backs off, a machine that failed to come up stays, to be looked at.
    if (member.fault === 'create') return !(resting && isUpdated(member));
    return (
      member.fault === 'gone' || (overdue.has(member) && !wave && (checked || member.fault === 'unknown'))
    );
  });
  const sound = without(live, broken);
  const surplus = surplusOf(sound, spec.replicas, limits.surge, isUpdated);
  const kept = without(sound, surplus);
  // While new machines fail, the rollout gives up only the one place that it needs for its next try.
  const unavailable = record.paused
    ? 0
    : !backoff
      ? limits.unavailable
      : Number(!resting && limits.surge === 0);
  const outdated = outdatedOf(kept, isUpdated, spec.replicas - unavailable, record.paused);

  let remove = [...broken, ...surplus, ...outdated];
  const staying = without(kept, outdated);
  const wanted = spec.replicas - (record.paused ? staying : staying.filter(isUpdated)).length;
  // Machines that are on their way out still have their VMs.
  let add = Math.max(0, Math.min(wanted, spec.replicas + limits.surge - members.length));
  if (backoff) {
    add =
      resting || staying.some((member) => member.state === 'starting' && isUpdated(member))
        ? 0
        : Math.min(add, 1);
  }

  if (isServer(spec.template.roles)) ({ remove, add } = oneAtATime(members, broken, remove, add));
  // The cluster deletes its machines itself, in its own order.
  if (record.deletion?.withCluster) remove = [];

  const slots = spec.naming === 'ordinal' ? slotsFor(pool, without(live, remove), spec.replicas) : [];
  const taken = new Set(members.map(({ name }) => name));
  const vacant = slots.filter((name) => !taken.has(name));
  const deadlines = [
    ...unhealthy.map((member) => dueAt.get(member)!),
    backoff?.until ?? 0,
    ...(postponed.length > 0 ? lately.map((time) => time + GONE_WINDOW_MS) : []),
  ].filter((time) => time > now);
  return {
    remove,
    add: spec.naming === 'ordinal' ? Math.min(add, vacant.length) : add,
    slots,
    vacant,
    unhealthy,
    wave,
    postponed: without(postponed, remove),
    needsCheck: !checked && !record.deletion && [...overdue].some(({ node }) => node),
    backoff,
    wakeAt: Math.min(...deadlines),
  };
}

function without(members: Member[], others: Member[]): Member[] {
  const left = new Set(others);
  return members.filter((member) => !left.has(member));
}

/** Failed, then unfinished, then unhealthy, then outdated machines; among equals, the highest ordinal or the newest. */
function worstFirst(revision: string): (one: Member, other: Member) => number {
  const worth = (member: Member): number =>
    member.state === 'failed'
      ? 0
      : member.state === 'starting'
        ? 1
        : !isReady(member)
          ? 2
          : member.revision !== revision
            ? 3
            : 4;
  return (one, other) =>
    worth(one) - worth(other) ||
    ordinalOf(other.name) - ordinalOf(one.name) ||
    other.createdAt - one.createdAt;
}

/** 0 for a random name, which ends in letters. */
function ordinalOf(name: string): number {
  return Number(/-(\d+)$/.exec(name)?.[1] ?? 0);
}

/** The machines beyond the replicas, but for the new ones that a rollout has surged by. */
function surplusOf(
  members: Member[],
  replicas: number,
  surge: number,
  isUpdated: (member: Member) => boolean,
): Member[] {
  let updated = members.filter(isUpdated).length;
  let count = 0;
  for (const member of members) {
    const left = members.length - count;
    if (replicas > 0 && left <= replicas + (updated < left ? Math.min(surge, updated) : 0)) break;
    if (isUpdated(member)) updated--;
    count++;
  }
  return members.slice(0, count);
}

/** The machines of an older template that can go while `needed` stay ready. */
function outdatedOf(
  members: Member[],
  isUpdated: (member: Member) => boolean,
  needed: number,
  paused = false,
): Member[] {
  let spare = members.filter(isReady).length - needed;
  return members.filter((member) => {
    if (isUpdated(member)) return false;
    if (isReady(member)) return spare > 0 && spare-- > 0;
    // One that is not Ready may still be serving. One that never came up is not.
    return (
      !paused && (member.state === 'starting' || (spare >= 0 && member.state === 'running' && spare-- >= 0))
    );
  });
}

/** For etcd and the control plane: one change, and only when the last is over. */
function oneAtATime(
  members: Member[],
  broken: Member[],
  remove: Member[],
  add: number,
): { remove: Member[]; add: number } {
  const leaving = members.filter(isLeaving);
  if (leaving.length > 0) {
    // A member that is gone may be just what keeps the leaving one from its quorum.
    const gone = leaving.some(({ fault }) => fault === 'gone')
      ? []
      : broken.filter(({ fault }) => fault === 'gone');
    return { remove: gone.slice(0, 1), add: 0 };
  }
  const useless = remove.find((member) => broken.includes(member) || member.state !== 'running');
  if (useless) return { remove: [useless], add: 0 };
  if (members.some(({ state }) => state === 'starting')) return { remove: [], add: 0 };
  return add > 0 ? { remove: [], add: 1 } : { remove: remove.slice(0, 1), add: 0 };
}

/** A name stays the pool's when its machine is replaced, and is given up only by scaling down. */
function slotsFor({ slots, record }: PoolState, staying: Member[], replicas: number): string[] {
  const names = new Set(staying.map(({ name }) => name));
  for (const name of slots) if (names.size < replicas) names.add(name);
  for (let ordinal = 1; names.size < replicas; ordinal++) names.add(`${record.metadata.name}-${ordinal}`);
  return [...names].sort((one, other) => ordinalOf(one) - ordinalOf(other));
}
