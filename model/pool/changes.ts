// How a pool's state changes when a machine reports to it, and when it deletes one.
import { backoffMs } from '../backoff';
import { LIMITS } from '../limits';
import type { Failure } from '../machine/schema';
import { noteAdoption } from './adoption';
import { noteReport, proofAgainst } from './evidence';
import {
  digestOfSettings,
  type FailureStreak,
  follows,
  isLeaving,
  isReady,
  type Member,
  poolSettingsOf,
  type PoolState,
} from './members';
import { hasPlacements, placementsByZone } from './placements';
import { madeFrom, targetOf, updatedIn } from './revisions';
import { isShortage, streakKey } from './spread';

/** Within this time, a pool replaces only a limited number of machines whose instances are gone. */
export const GONE_WINDOW_MS = 30_000;

export function noteRemoval(pool: PoolState, member: Member, now: number): void {
  if (member.fault === 'gone' && !isLeaving(member)) {
    pool.goneAt = [...(pool.goneAt ?? []).filter((time) => time > now - GONE_WINDOW_MS), now];
  }
  member.state = 'leaving';
}

/** Why the pool deletes this machine, for the machine's record. */
export function removalOf(pool: PoolState, member: Member): { reason: string; cause?: 'heal' | 'roll' } {
  const { deletion, metadata, spec, rolledBy, scaledBy } = pool.record;
  const by = (name: string | undefined): string => (name ? ` by ${name}` : '');
  if (deletion) return { reason: `Its pool was deleted${by(metadata.deletedBy)}.` };
  if (member.noCapacity) return { reason: 'Its platform had no room for it.', cause: 'heal' };
  if (member.notice) {
    return { reason: `Its platform has given notice of ${NOTICES[member.notice]}.`, cause: 'heal' };
  }
  if (member.fault) return { reason: FAULTS[member.fault], cause: 'heal' };
  const proof = proofAgainst(pool, member);
  if (proof) {
    return { reason: `${proof}${member.healedAt ? ' A reboot had been tried.' : ''}`, cause: 'heal' };
  }
  if (member.aged) return { reason: `It was older than its pool's maxAge of ${spec.maxAge}.`, cause: 'roll' };
  return madeFrom(targetOf(pool))(member)
    ? { reason: `Its pool was scaled down${by(scaledBy)}.` }
    : { reason: `It was replaced in a rollout${by(rolledBy)}.`, cause: 'roll' };
}

const NOTICES = { interruption: 'an interruption', maintenance: 'maintenance' };

const FAULTS = {
  create: 'It failed to come up.',
  gone: 'Its instance was gone.',
  unknown: 'It was interrupted.',
};

/** A machine can report the same adjustment many times, also to a run that has taken over, and it counts once. */
function adjustReplicas({ record }: PoolState, uid: string, adjusts: number): void {
  const change = adjusts - (record.adjusted?.[uid] ?? 0);
  if (change === 0) return;
  if (change > 0) noteAdoption(record);
  record.adjusted = { ...record.adjusted, [uid]: adjusts };
  record.spec.replicas = Math.min(LIMITS.replicas, Math.max(0, record.spec.replicas + change));
  record.generation = (record.generation ?? 0) + 1;
}

const FAILED_CREATE_BACKOFF = { firstMs: 5_000, longestMs: 600_000 };
const SHORTAGE_BACKOFF = { firstMs: 60_000, longestMs: 300_000 };

const RECLAIMED: Failure = {
  reason: 'ProviderRejected',
  cause: 'NoCapacity',
  message: 'The platform is reclaiming instances there.',
};

/** Applies a machine's report to the pool's state. */
export function onMemberUpdate(
  pool: PoolState,
  { failure, adjusts, settings, ...update }: Member,
  now: number,
): void {
  const index = pool.members.findIndex(({ uid }) => uid === update.uid);
  const known = pool.members[index];
  // A pool that was terminated may hear of a machine's adjustment for the first time in its last report.
  if (adjusts !== undefined && (update.state !== 'deleted' || follows(pool, 5))) {
    adjustReplicas(pool, update.uid, adjusts);
  }
  if (update.state === 'deleted') {
    if (known) pool.members.splice(index, 1);
    if (known?.aged) pool.agedOutAt = new Date(now).toISOString();
    if (known && pool.zoneSizes) noteFreedRoom(pool, known, now);
    // If the pool has found out by itself, that report is still to come, and must not count again.
    if (adjusts !== undefined || !follows(pool, 5)) delete pool.record.adjusted?.[update.uid];
    return;
  }
  noteReport(pool, update);
  // The pool's settings may have changed during the machine's adoption.
  if (!known && settings && settings !== digestOfSettings(poolSettingsOf(pool.record))) {
    pool.settings = undefined;
  }
  // A machine that has just been adopted is not new, and has nothing to prove.
  if (pool.record.spec.minReady && isReady(update) && (known || !settings)) {
    update.readySince = known && isReady(known) ? known.readySince : now;
  }
  if (known && isLeaving(known) && !isLeaving(update)) return;
  // A machine that is being deleted keeps its earlier health, because an unhealthy one still counts towards
  // `maxUnhealthy`.
  const member = known && isLeaving(update) ? { ...known, state: update.state } : update;
  if (known) pool.members[index] = member;
  else pool.members.push(member);

  const target = targetOf(pool);
  if (!madeFrom(target)(update)) return;
  const { revision } = target;
  const hasEnded =
    known?.state !== update.state && (update.state === 'running' || (update.fault === 'create' && failure));
  if (!hasPlacements(target)) {
    const streak = pool.backoff?.revision === revision ? pool.backoff : undefined;
    if (hasEnded) pool.backoff = nextStreak(streak, update, failure, now);
    return;
  }
  const isReclaimed = update.notice === 'interruption' && known?.notice !== update.notice;
  if (!hasEnded && !isReclaimed) return;
  const key = streakKey(revision, update);
  const { [key]: streak, ...others } = pool.streaks ?? {};
  const after = isReclaimed
    ? nextStreak(undefined, update, RECLAIMED, now)
    : nextStreak(streak, update, failure, now);
  pool.streaks = { ...others, ...(after && { [key]: after }) };
}

/** A zone that has no room anywhere is tried again as soon as a rollout has deleted one of its old machines. */
function noteFreedRoom(pool: PoolState, member: Member, now: number): void {
  const { streaks = {} } = pool;
  const target = targetOf(pool);
  if (member.noCapacity || member.notice || madeFrom(target)(member)) return;
  const own = placementsByZone(target)
    .flat()
    .filter(({ zone }) => zone === member.zone)
    .map((placement) => streaks[streakKey(target.revision, placement)]);
  if (own.every(isShortage)) for (const streak of own) Object.assign(streak!, { failedAt: now, until: now });
}

/** Returns the streak after a new machine has come up or has failed. */
function nextStreak(
  streak: FailureStreak | undefined,
  { revision, createdAt }: Member,
  failure: Failure | undefined,
  now: number,
): FailureStreak | undefined {
  // Machines that were created together usually fail together, and count as one failure.
  if (streak && createdAt < streak.failedAt) return streak;
  if (!failure) return undefined;
  const failures = (streak?.failures ?? 0) + 1;
  const policy = failure.cause === 'NoCapacity' ? SHORTAGE_BACKOFF : FAILED_CREATE_BACKOFF;
  return { revision, failures, failedAt: now, until: now + backoffMs(policy, failures - 1), failure };
}

/**
 * A full pool creates no machine whose success could end its back-off, so the back-off is ended here. A zone's is
 * remembered until its time is up.
 */
export function endBackoffIfFull(pool: PoolState, now: number): void {
  const target = targetOf(pool);
  const isUpdated = updatedIn(target);
  const good = pool.members.filter((member) => member.state === 'running' && isUpdated(member));
  const isFull = good.length >= pool.record.spec.replicas;
  if (isFull) pool.backoff = undefined;
  pool.streaks &&= Object.fromEntries(
    Object.entries(pool.streaks).filter(
      ([, { revision, until }]) => revision === target.revision && !(isFull && until <= now),
    ),
  );
}
