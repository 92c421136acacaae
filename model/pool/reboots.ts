// Which machines a pool reboots next, after `rollout reboot`.
import { milliseconds } from '../duration';
import { isServer } from '../machine/roles';
import type { PoolRecord } from '../stored/owners';
import { limitsOf } from './limits';
import { isLeaving, isReady, type Member, type PoolState } from './members';

/** A machine that was made or rebooted after the request needs no other reboot. */
export function isDueForReboot({ reboot }: PoolRecord, { createdAt, rebootedAt }: Member): boolean {
  return reboot !== undefined && (rebootedAt ?? createdAt) < reboot.since;
}

export interface RollingReboot {
  /** The machines whose turn is still to come. */
  due: Member[];
  underWay: Member[];
  /** The machines that have not come back. What has kept one away may do the same to the next, so they stop it. */
  lost: Member[];
  /** The machines to reboot now. */
  next: Member[];
  /** The machines that are back, and have not stayed ready for `minReady` yet. */
  unproven: Member[];
  deadlines: number[];
}

/** `mayBegin` says whether a machine's reboot waits neither for a window nor for anything else that the pool does. */
export function rollingRebootOf(
  { record, members }: PoolState,
  now: number,
  mayBegin: (member: Member) => boolean,
): RollingReboot | undefined {
  const { spec, reboot, paused, deletion } = record;
  if (!reboot || deletion) return undefined;
  const live = members.filter((member) => !isLeaving(member));
  const due = live.filter((member) => member.state === 'running' && isDueForReboot(record, member));
  const underWay = live.filter(({ rebooting }) => rebooting === 'roll');
  const lost = live.filter(({ rebooting }) => rebooting === 'failed');
  if (due.length + underWay.length + lost.length === 0) return undefined;

  const provenAt = ({ readySince = 0 }: Member): number => readySince + milliseconds(spec.minReady ?? '0s');
  const ready = live.filter(isReady);
  const unproven = ready.filter((member) => !isDueForReboot(record, member) && provenAt(member) > now);
  const hasServers = isServer(spec.template.roles);
  // A reboot has no surge, so it always takes one machine at least.
  const allowed = hasServers ? 1 : Math.max(1, limitsOf(spec).unavailable);
  const missing = Math.max(underWay.length, spec.replicas - ready.length) + unproven.length;
  const isHalted = paused || lost.length > 0 || (hasServers && ready.length < members.length);
  const next = due
    .filter((member) => !isHalted && isReady(member) && mayBegin(member))
    .sort((one, other) => one.createdAt - other.createdAt)
    .slice(0, Math.max(0, allowed - missing));
  return { due, underWay, lost, next, unproven, deadlines: unproven.map(provenAt) };
}
