// What a pool's status says of its windows and its rolling reboot.
import { count, someOf } from '../text';
import type { Disruption } from './gate';
import { isAtWork } from './hold-ups';
import type { Member, PoolState } from './members';
import type { Plan } from './plan';
import type { RollingReboot } from './reboots';
import type { PoolStatus } from './schema';

export const names = (members: Member[]): string => someOf(members.map(({ name }) => name));

const WORDS: Record<Disruption, string> = {
  rollout: 'The rollout',
  maxAge: 'The replacement of the machines that are older than maxAge',
  reboot: 'The rolling reboot',
};

/** Returns nothing unless a window is known to be what a disruption waits for. */
export function windowWaitOf(pool: PoolState, plan: Plan): PoolStatus['window'] {
  const { record, window } = pool;
  const { bound, isOpen, needsWindow } = plan.gate;
  if (isOpen || needsWindow || record.paused) return undefined;
  const kinds = new Set(bound.values());
  return {
    waiting: (Object.keys(WORDS) as Disruption[]).filter((kind) => kinds.has(kind)),
    opensAt: window!.problem ? undefined : new Date(window!.opensAt).toISOString(),
    // A machine that is in maintenance or unhealthy is nothing that a change could be waiting for.
    isIdle: !isAtWork(pool, plan) && !window!.problem,
  };
}

export function windowSentence(
  { window }: PoolState,
  { waiting, opensAt }: NonNullable<PoolStatus['window']>,
): string {
  const until = opensAt
    ? `the maintenance window that opens at ${opensAt}.`
    : `a maintenance window. ${window!.problem}`;
  return `${WORDS[waiting[0]!]} waits for ${until}`;
}

export function rebootStatusOf({ record }: PoolState, { rollingReboot }: Plan): PoolStatus['reboot'] {
  if (!rollingReboot) return undefined;
  const { due, underWay, lost } = rollingReboot;
  return {
    since: new Date(record.reboot!.since).toISOString(),
    left: due.length + underWay.length,
    stoppedAt: lost[0]?.name,
  };
}

/** `because` is what a machine's own reboot is waiting for. Returns nothing while the reboot only waits for a window. */
export function rebootSentence(
  { record, members }: PoolState,
  { due, underWay, lost, next, unproven }: RollingReboot,
  isOpen: boolean,
  because: string,
): string | undefined {
  const left = `with ${count(due.length + underWay.length, 'machine')} left`;
  if (lost.length > 0) {
    return `The rolling reboot has stopped at ${names(lost)}, which has not come back. It goes on when you uncordon or delete that machine.`;
  }
  const current = [...underWay, ...next];
  if (current.length > 0) return `Rebooting ${names(current)}, ${left}.${because}`;
  if (record.paused) return `The rolling reboot is paused, ${left}.`;
  if (!isOpen) return undefined;
  if (unproven.length > 0) {
    return `Rebooting, ${left}. Waiting for ${names(unproven)} to stay healthy for ${record.spec.minReady}.`;
  }
  const away = members.filter(({ node, inMaintenance }) => node?.healthy === false || inMaintenance);
  return away.length > 0
    ? `Rebooting, ${left}. Waiting for ${names(away)} to be ready or uncordoned.`
    : undefined;
}
