import { PAUSED } from '../installation/pause';
import { count, shortened, someOf } from '../text';
import { outageOf } from './evidence';
import { holdUpOf, isHeldByProtection } from './hold-ups';
import { toUpgrade } from './in-place';
import { limitsOf } from './limits';
import {
  awaitsNetwork,
  follows,
  isHealingSuspended,
  isLeaving,
  isReady,
  type Member,
  type PoolState,
} from './members';
import { describePlacement } from './placements';
import type { Plan } from './plan';
import { currentRevision, updatedIn } from './revisions';
import type { PoolStatus } from './schema';
import { isShortage } from './spread';
import { names, rebootSentence, rebootStatusOf, windowSentence, windowWaitOf } from './upkeep-status';

const REMEDIES = { reboot: 'rebooted', replace: 'replaced' };

/** What the pool's workflow has learned beside its state. */
export interface Hindrances {
  /** The error that the pool met when it last tried to act. */
  problem?: string;
  /** What one of the machines that it waits for is waiting for itself. */
  cause?: string;
}

export function statusOf(pool: PoolState, plan: Plan, now: number, hindrances: Hindrances = {}): PoolStatus {
  const { record, members } = pool;
  const live = members.filter((member) => !isLeaving(member));
  const desired = record.deletion ? 0 : record.spec.replicas;
  const ready = live.filter(isReady).length;
  const updated = live.filter(updatedIn(currentRevision(record))).length - toUpgrade(pool).length;
  const isFull = ready >= desired && updated >= desired;
  const shortages = [
    ...plan.setbacks,
    ...(plan.setbacks.length === 0 && plan.backoff ? [{ streak: plan.backoff }] : []),
  ]
    .filter(({ streak }) => isShortage(streak) && streak.until > now)
    .map(({ streak: { until, failure }, ...where }) => ({
      ...where,
      until: new Date(until).toISOString(),
      message: shortened(failure.message, 300),
    }));
  const counts = {
    phase: record.deletion ? ('Deleting' as const) : ('Running' as const),
    desired,
    machines: members.length,
    ready,
    updated,
    failed: members.filter(({ state }) => state === 'failed' || state === 'stuck').length,
    paused: record.paused ?? false,
    settled:
      !record.deletion &&
      !plan.zoneSizes &&
      !plan.rollingReboot &&
      [members.length, ready, updated].every((amount) => amount === desired),
    lastFailure: desired > 0 && !(plan.setbacks.length > 0 && isFull) ? plan.backoff?.failure : undefined,
    failedUpgrade: plan.upgrade.failed?.name,
    zones: record.spec.zones?.map(({ name }) => {
      const own = live.filter(({ zone }) => zone === name);
      return { name, machines: own.length, ready: own.filter(isReady).length };
    }),
    shortages: shortages.length > 0 ? shortages : undefined,
    window: windowWaitOf(pool, plan),
    reboot: rebootStatusOf(pool, plan),
    heldUpBy: holdUpOf(pool, plan, updated),
    agedOutAt: pool.agedOutAt,
  };
  const notes = record.deletion ? [] : placementNotes(pool, plan, counts);
  if (counts.window) notes.unshift(windowSentence(pool, counts.window));
  return { ...counts, message: [sentence(pool, plan, counts, hindrances), ...notes].join(' ') };
}

/** Says which zones and fallbacks the pool avoids, and why. */
function placementNotes(
  { record }: PoolState,
  { setbacks, fullZones }: Plan,
  status: Omit<PoolStatus, 'message'>,
): string[] {
  const { shortages = [], lastFailure } = status;
  const failing = setbacks.filter(({ streak }) => !isShortage(streak));
  const latest = failing.at(-1)?.streak.failure;
  return [
    shortages.length > 0 &&
      `There is no capacity for ${someOf(shortages.map(describePlacement), 3)} at present.`,
    fullZones.length > 0 &&
      `To keep the spread, the rollout waits for room in zone ${someOf(fullZones)}. Add a fallback, or remove the zone, to go on without it.`,
    latest &&
      !lastFailure &&
      `New machines fail in ${someOf(failing.map(describePlacement), 3)}. ${latest.reason}: ${latest.message}`,
    record.unreachable?.length && `The provider ${someOf(record.unreachable)} does not answer.`,
  ].filter((note) => typeof note === 'string');
}

/** Returns one sentence about the pool. The cases are in order of urgency. */
function sentence(
  pool: PoolState,
  plan: Plan,
  status: Omit<PoolStatus, 'message'>,
  { problem, cause }: Hindrances,
): string {
  const { record, members } = pool;
  const inState = (...states: Member['state'][]): Member[] =>
    members.filter(({ state }) => states.includes(state));
  const [stuck, leaving, starting] = [inState('stuck'), inState('leaving'), inState('starting')];
  const outdated = members.length - stuck.length - leaving.length - status.updated;

  if (problem === PAUSED) return problem;
  if (stuck.length > 0) {
    return `The teardown of ${names(stuck)} has failed, and holds the pool up until it is deleted again or abandoned.`;
  }
  if (isHeldByProtection(pool, plan)) {
    const work = record.deletion ? 'delete' : outdated > 0 ? 'rollout' : 'scaling or healing';
    return `The pool's ${work} is held up by the protection of ${names(plan.protected)}. It goes on when spec.protected is removed there.`;
  }
  if (record.deletion) {
    return members.length > 0
      ? `Waiting for ${names([...leaving, ...members.filter((member) => !isLeaving(member))])} to be deleted.`
      : 'Deleted.';
  }
  if (plan.upgrade.failed) return plan.upgrade.message!;
  if (problem) return problem;
  const inOutage = plan.unhealthy.filter((member) => outageOf(pool, member));
  if (inOutage.length > 0) {
    const places = new Set(inOutage.map((member) => outageOf(pool, member)!));
    return `${names(inOutage)} unhealthy in what may be an outage of ${someOf([...places], 3)}, so none is replaced or scaled down. Delete any machine that you know to be dead.`;
  }
  if (plan.tooManyUnhealthy && plan.unhealthy.length > 0) {
    return `${names(plan.unhealthy)} unhealthy, which is beyond maxUnhealthy (${limitsOf(record.spec).unhealthy}), so none is replaced.`;
  }
  if (plan.postponed.length > 0) {
    return `So many instances are gone that their machines are replaced a few at a time; ${names(plan.postponed)} next.`;
  }
  if (plan.backoff && status.lastFailure) {
    const { failures, until, failure } = plan.backoff;
    const next =
      plan.wakeAt <= until ? `backing off until ${new Date(until).toISOString()}` : 'trying one more';
    return `New machines have failed ${count(failures, 'time')}; ${next}. ${failure.reason}: ${failure.message}`;
  }
  if (outdated > 0 && record.paused) {
    return `The rollout is paused, with ${status.updated} of ${status.desired} updated.`;
  }

  const rolling =
    outdated > 0 && !status.window && !plan.gate.needsWindow
      ? `Rolling out, with ${status.updated} of ${status.desired} updated. `
      : '';
  const because = cause ? ` ${cause}` : '';
  if (plan.remove.length > 0) return `${rolling}Deleting ${names(plan.remove)}.`;
  if (plan.add > 0) return `${rolling}Creating ${count(plan.add, 'machine')}.`;
  if (starting.length > 0) return `${rolling}Waiting for ${names(starting)} to come up.${because}`;
  if (leaving.length > 0) return `${rolling}Waiting for ${names(leaving)} to be deleted.${because}`;
  const healed = [...plan.ailing, ...members.filter(({ rebooting }) => rebooting === 'heal')];
  if (healed.length > 0) return `${rolling}Restarting ${names(healed)}, to heal it.${because}`;
  if (plan.upgrade.message) return `${rolling}${plan.upgrade.message}${because}`;
  const rebooting = plan.rollingReboot && rebootSentence(pool, plan.rollingReboot, plan.gate.isOpen, because);
  if (rebooting) return rebooting;
  if (plan.unproven.length > 0 && !status.window) {
    return `${rolling}Waiting for ${names(plan.unproven)} to stay healthy for ${record.spec.minReady}.`;
  }
  if (plan.unhealthy.length > 0) {
    const remedies = (record.spec.healing ?? ['replace']).map((each) => REMEDIES[each]).join(' or ');
    return `${rolling}${names(plan.unhealthy)} unhealthy, and ${remedies} if that lasts beyond its timeout.`;
  }
  const suspended = members.filter(isHealingSuspended);
  const isHeld = outdated > 0 || status.machines > status.desired;
  const remedy = isHeld ? ' No rollout or scale-down takes such a machine until it is uncordoned.' : '';
  const note =
    suspended.length > 0 ? ` Healing is suspended for the maintenance of ${names(suspended)}.${remedy}` : '';
  const neverReady = follows(pool, 10) ? members.filter(awaitsNetwork) : [];
  const network =
    neverReady.length > 0
      ? ` The Node of ${names(neverReady)} has never been Ready. The cluster may need a network plug-in.`
      : '';
  return `${rolling}${status.ready} of ${count(status.desired, 'machine')} ready.${network}${note}`;
}
