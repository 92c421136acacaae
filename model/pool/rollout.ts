// Which healthy machines a pool deletes when it scales down or rolls out, and in which order.
import { isLeaving, isReady, type Member, without } from './members';
import { ordinalOf } from './slots';

type IsUpdated = (member: Member) => boolean;
type QuotaOf = (zone: string | undefined) => number;

/** The machines to delete, and how many to create. */
export interface Changes {
  remove: Member[];
  add: number;
}

/**
 * Sorts machines by how soon they should go. Among equals, one of the largest zone goes first, then the oldest
 * of those that have aged, and then the highest ordinal or the newest.
 */
export function inDeletionOrder(members: Member[], isUpdated: IsUpdated, quotaOf: QuotaOf): Member[] {
  const rank = (member: Member): number => {
    // A protected machine that is not ready holds up a scale-down, or the pool would keep it in place of one that serves.
    if (member.protected) return isReady(member) ? 6 : 3;
    if (member.state === 'failed') return 0;
    if (member.state === 'starting') return 1;
    if (!isReady(member)) return 2;
    return isUpdated(member) ? 5 : 4;
  };
  const sorted = members.toSorted(
    (one, other) =>
      rank(one) - rank(other) ||
      (one.aged || other.aged ? agedSince(one) - agedSince(other) : 0) ||
      ordinalOf(other.name) - ordinalOf(one.name) ||
      other.createdAt - one.createdAt,
  );
  return sorted.some(({ zone }) => zone) ? largestZoneFirst(sorted, rank, isUpdated, quotaOf) : sorted;
}

const agedSince = ({ aged, createdAt }: Member): number => (aged ? createdAt : Infinity);

function largestZoneFirst(
  sorted: Member[],
  rank: (member: Member) => number,
  isUpdated: IsUpdated,
  quotaOf: QuotaOf,
): Member[] {
  const zones = [...new Set(sorted.map(({ zone }) => zone))].map((name) => {
    const queue = sorted.filter(({ zone }) => zone === name);
    return {
      queue,
      updated: queue.filter(isUpdated).length,
      hasName: name !== undefined,
      quota: quotaOf(name),
    };
  });
  const position = new Map(sorted.map((member, index) => [member, index]));
  return sorted.map(() => {
    const [next] = zones
      .filter(({ queue }) => queue.length > 0)
      .sort(
        (one, other) =>
          rank(one.queue[0]!) - rank(other.queue[0]!) ||
          // The machines from before the pool had zones go first.
          Number(one.hasName) - Number(other.hasName) ||
          other.queue.length - one.queue.length ||
          // A zone that falls below its quota would get another machine, which would be surplus again.
          (isUpdated(one.queue[0]!) ? one.quota - other.quota : 0) ||
          other.updated - one.updated ||
          position.get(one.queue[0]!)! - position.get(other.queue[0]!)!,
      );
    const member = next!.queue.shift()!;
    if (isUpdated(member)) next!.updated--;
    return member;
  });
}

/** The machines beyond the replicas. During a rollout, up to `surge` updated machines do not count. */
export function surplusOf(
  members: Member[],
  replicas: number,
  surge: number,
  isUpdated: IsUpdated,
): Member[] {
  let updated = members.filter(isUpdated).length;
  let surplus = 0;
  for (const member of members) {
    const remaining = members.length - surplus;
    const isRollingOut = updated < remaining;
    const allowed = replicas + (isRollingOut ? Math.min(surge, updated) : 0);
    if (replicas > 0 && remaining <= allowed) break;
    if (isUpdated(member)) updated--;
    surplus++;
  }
  return members.slice(0, surplus);
}

/** While no window is open, the pool keeps any surge that it has, also if that has become outdated itself. */
export function surplusBetweenWindows(
  members: Member[],
  replicas: number,
  surge: number,
  isUpdated: IsUpdated,
): Member[] {
  let outdated = members.filter((member) => !isUpdated(member)).length;
  let surplus = 0;
  while (members.length - surplus > replicas + Math.min(replicas > 0 ? surge : 0, outdated)) {
    if (!isUpdated(members[surplus++]!)) outdated--;
  }
  return members.slice(0, surplus);
}

/** The machines that `isUpdated` rejects and that can go while `needed` machines stay ready. The `unproven` do not count as ready yet. */
export function outdatedOf(
  members: Member[],
  isUpdated: IsUpdated,
  needed: number,
  unproven: Member[],
  paused = false,
): Member[] {
  let spare = without(members, unproven).filter(isReady).length - needed;
  const outdated: Member[] = [];
  for (const member of members.filter((each) => !isUpdated(each))) {
    if (member.state === 'starting') {
      // It serves nothing yet, so it costs no availability.
      if (!paused) outdated.push(member);
      continue;
    }
    // A Node that is not Ready may still be serving, so it goes only while enough others are ready.
    const canGo = isReady(member) ? spare > 0 : !paused && member.state === 'running' && spare >= 0;
    if (!canGo) continue;
    outdated.push(member);
    spare--;
  }
  return outdated;
}

/** Limits a pool of etcd or control-plane machines to one change, which begins only when the last one has ended. */
export function oneAtATime(members: Member[], broken: Member[], { remove, add }: Changes): Changes {
  const isGone = ({ fault }: Member): boolean => fault === 'gone';
  const leaving = members.filter(isLeaving);
  if (leaving.length > 0) {
    // The etcd member of a machine that is gone may be just what blocks the removal that is under way.
    return { remove: leaving.some(isGone) ? [] : broken.filter(isGone).slice(0, 1), add: 0 };
  }
  const notServing = remove.find((member) => broken.includes(member) || member.state !== 'running');
  if (notServing) return { remove: [notServing], add: 0 };
  if (members.some(({ state }) => state === 'starting')) return { remove: [], add: 0 };
  return add > 0 ? { remove: [], add: 1 } : { remove: remove.slice(0, 1), add: 0 };
}
