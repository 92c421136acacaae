// Decides what a pool does next, as one pure function of its state.
import { milliseconds } from '../duration';
import { isServer } from '../machine/roles';
import { nextAging } from './age';
import { noteBreak } from './evidence';
import { type Gate, gateOf, heldBy, noteGate, surgeLeftByScaleDown } from './gate';
import { assessHealth, type HealthAssessment } from './health';
import { planUpgrade, type UpgradePlan } from './in-place';
import { limitsOf, type PoolLimits } from './limits';
import {
  type FailureStreak,
  follows,
  isLeaving,
  isProtected,
  isReady,
  type Member,
  type PoolState,
  without,
} from './members';
import { hasPlacements, type Placement } from './placements';
import { type RollingReboot, rollingRebootOf } from './reboots';
import { currentRevision, madeFrom, targetOf, updatedIn } from './revisions';
import {
  type Changes,
  inDeletionOrder,
  oneAtATime,
  outdatedOf,
  surplusBetweenWindows,
  surplusOf,
} from './rollout';
import { slotsFor } from './slots';
import { type Setback, Spread } from './spread';

export interface Plan extends Changes, Omit<HealthAssessment, 'broken' | 'deadlines'> {
  /** What each of the machines to add is made from. */
  placements: Placement[];
  /** The zones and fallbacks in which new machines have failed. */
  setbacks: Setback[];
  /** During a rollout: how many machines each zone had when it began. */
  zoneSizes?: Record<string, number>;
  /** The zones in which a rollout waits for room. */
  fullZones: string[];
  /** With ordinal naming: the names to keep filled. */
  slots: string[];
  /** The slots that have no machine. */
  vacant: string[];
  /** Set while new machines of the current template keep failing. */
  backoff?: FailureStreak;
  /** The machines that would be deleted if they were not protected. */
  protected: Member[];
  /** The new machines that a rollout waits for, because they have not been ready for `minReady` yet. */
  unproven: Member[];
  gate: Gate;
  rollingReboot?: RollingReboot;
  upgrade: UpgradePlan;
  /** When the plan changes just because time has passed. */
  wakeAt: number;
}

/** `checked` says that the health of the Nodes has just been read from the cluster itself. */
export function plan(pool: PoolState, now: number, checked: boolean): Plan {
  const { record, members } = pool;
  const spec = record.deletion ? { ...record.spec, replicas: 0 } : record.spec;
  const limits = limitsOf(spec);
  const target = targetOf(pool);
  const isUpdated = updatedIn(target);
  const spread = hasPlacements(target) ? new Spread(pool, spec, target, isUpdated, now) : undefined;
  const backoff = spread
    ? spread.backoff
    : pool.backoff?.revision === target.revision
      ? pool.backoff
      : undefined;
  const backingOff = backoff !== undefined && now < backoff.until;
  const isWanted = (member: Member): boolean => isUpdated(member) || Boolean(spread?.quotas.holds(member));
  const live = inDeletionOrder(
    members.filter((member) => !isLeaving(member)),
    isWanted,
    (zone) => spread?.quotas.of(zone) ?? 0,
  );

  // First the broken machines go, then the surplus, and then as many outdated ones as the rollout's limits allow.
  const keepsFailed = (member: Member): boolean =>
    spread?.keepsFailed(member) ?? (backingOff && isUpdated(member));
  const { broken, deadlines, ...health } = assessHealth(pool, live, { spec, now, checked, keepsFailed });
  const discarded = record.paused && follows(pool, 5) ? without(discardedOf(pool, live), broken) : [];
  const working = without(live, [...broken, ...discarded]);
  // During a rollout, a stalled machine must not make the new machine of another zone look like one too many.
  const isRollingOut = spec.replicas > 0 && !working.every(isUpdated);
  const counted = working.filter(
    (member) =>
      !(isRollingOut && spread?.isStalled(member)) && !(isUpdated(member) && spread?.quotas.awaits(member)),
  );
  const gate = gateOf(pool, working, now);
  const held = heldBy(gate);
  const surplus =
    held.size > 0
      ? surplusBetweenWindows(counted, spec.replicas, surgeLeftByScaleDown(pool) ?? limits.surge, isUpdated)
      : surplusOf(counted, spec.replicas, limits.surge, isWanted);
  const kept = without(working, surplus);
  const unavailable = record.paused ? 0 : allowedUnavailable(limits, backoff, backingOff);
  const provenAt = ({ readySince = 0 }: Member): number => readySince + milliseconds(spec.minReady ?? '0s');
  const unproven = kept.every(isUpdated)
    ? []
    : kept.filter((member) => isUpdated(member) && isReady(member) && provenAt(member) > now);
  const spared = new Set(health.spared);
  const stays = (member: Member): boolean =>
    isWanted(member) || held.has(member) || spared.has(member) || Boolean(spread?.isInDownZone(member));
  const outdated = outdatedOf(kept, stays, spec.replicas - unavailable, unproven, record.paused);
  const staying = without(kept, outdated);

  // New machines fill the gap. The machines that are being deleted still have their VMs, so they count against the surge.
  const remaining = record.paused
    ? staying
    : staying.filter((member) => isUpdated(member) || held.has(member));
  const owedToZones = held.size > 0 ? 0 : (spread?.quotas.owed(remaining) ?? 0);
  const missing = Math.max(spec.replicas - remaining.length, owedToZones);
  const room = spec.replicas + limits.surge - members.filter((member) => takesRoom(member, spread)).length;
  // A scale-down waits for a machine that is spared, or the pool would keep it in place of one that is known to serve.
  const leaving = without(surplus, health.spared);
  const unwanted = [...broken, ...discarded, ...leaving, ...outdated];
  const guarded = unwanted.filter((member) => (follows(pool, 5) ? isProtected(member) : member.protected));
  let changes = { remove: without(unwanted, guarded), add: Math.max(0, Math.min(missing, room)) };

  // A machine that was added beside a surplus that has to stay would be the first of that surplus, again and again.
  if (follows(pool, 8) && surplus.some((member) => spared.has(member) || isProtected(member))) {
    changes.add = 0;
  }

  const placed = spread?.place(staying, remaining, missing, changes.add);
  if (placed) changes.add = placed.length;
  else if (backoff) {
    // While new machines fail, the pool tries one at a time.
    const isTrying = staying.some((member) => member.state === 'starting' && isUpdated(member));
    changes.add = backingOff || isTrying ? 0 : Math.min(changes.add, 1);
  }
  if (isServer(spec.template.roles)) {
    // The surplus goes first. A machine that was added beside it would count as surplus itself, and be deleted again.
    if (without(leaving, guarded).length > 0 && follows(pool, 3)) changes.add = 0;
    changes = oneAtATime(members, without(broken, guarded), changes);
  }
  // A cluster that is being deleted deletes its machines itself, in its own order.
  const remove = record.deletion?.withCluster ? [] : changes.remove;

  const slots = spec.naming === 'ordinal' ? slotsFor(pool, without(live, remove), spec.replicas) : [];
  const taken = new Set(members.map(({ name }) => name));
  const vacant = slots.filter((name) => !taken.has(name));
  const add = spec.naming === 'ordinal' ? Math.min(changes.add, vacant.length) : changes.add;
  const upgrade = planUpgrade(pool, now, (member) => gate.isOpen || !gate.bound.has(member));
  // A machine that is about to be replaced needs no reboot.
  const mayReboot = (member: Member): boolean =>
    remove.length + add === 0 &&
    !upgrade.next &&
    (gate.isOpen || !gate.bound.has(member)) &&
    (isUpdated(member) || isProtected(member));
  const rollingReboot = rollingRebootOf(pool, now, mayReboot);
  // While the window is closed, one more machine that grows old changes nothing.
  const upkeep = [
    ...gate.deadlines,
    upgrade.wakeAt ?? Infinity,
    ...(rollingReboot?.deadlines ?? []),
    gate.isOpen ? nextAging(pool) : Infinity,
  ];
  const setbacks = spread?.setbacks ?? [];
  const retries = [backoff, ...setbacks.map(({ streak }) => streak)].map((streak) => streak?.until ?? 0);
  return {
    ...health,
    remove,
    add,
    placements: placed?.slice(0, add) ?? Array<Placement>(add).fill({ spec: target.template }),
    setbacks,
    // After a scale-down between windows, to bring a zone back to its earlier size would take another disruption.
    zoneSizes: gate.isOpen || leaving.length === 0 ? spread?.quotas.sizes : undefined,
    fullZones: spread?.quotas.waiting ?? [],
    slots,
    vacant,
    postponed: without(health.postponed, remove),
    ailing: record.deletion ? [] : without(health.ailing, remove),
    needsCheck: health.needsCheck && !record.deletion,
    backoff,
    protected: guarded,
    unproven,
    gate,
    rollingReboot,
    upgrade,
    wakeAt: Math.min(
      ...[...deadlines, ...unproven.map(provenAt), ...retries, ...upkeep].filter((time) => time > now),
    ),
  };
}

/** Keeps in the pool's state what its later plans need to know of this one. */
export function notePlan(pool: PoolState, { slots, zoneSizes, excused, needsCheck, gate }: Plan): void {
  noteGate(pool, gate);
  Object.assign(pool, { slots, zoneSizes });
  noteBreak(pool, excused);
  if (!needsCheck) pool.evidence = undefined;
}

/** The unfinished machines of a paused pool that are neither of its template nor of the last one that worked. */
function discardedOf(pool: PoolState, live: Member[]): Member[] {
  const wanted = [currentRevision(pool.record), targetOf(pool)].map(madeFrom);
  return live.filter((member) => member.state === 'starting' && !wanted.some((isOf) => isOf(member)));
}

/**
 * Whether a machine counts against the surge. One that found no room has no VM, and a reclaimed one is about to lose it.
 * One whose provider does not answer would stall the other zones.
 */
function takesRoom(member: Member, spread: Spread | undefined): boolean {
  return (
    !member.noCapacity &&
    !(member.notice === 'interruption' && isLeaving(member)) &&
    !spread?.isStalled(member)
  );
}

/** While new machines fail, a rollout gives up an old machine only if it needs that place for its next try. */
function allowedUnavailable(
  limits: PoolLimits,
  backoff: FailureStreak | undefined,
  backingOff: boolean,
): number {
  if (!backoff) return limits.unavailable;
  return !backingOff && limits.surge === 0 ? 1 : 0;
}
