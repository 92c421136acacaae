// Which of a pool's disruptions wait for a maintenance window. An activity works out when that opens, so that nothing
// here depends on time-zone data.
import { milliseconds } from '../duration';
import { isServer } from '../machine/roles';
import type { PoolRecord } from '../stored/owners';
import { agesAt } from './age';
import { toUpgrade } from './in-place';
import { follows, isLeaving, type Member, type PoolState } from './members';
import { isDueForReboot } from './reboots';
import { madeFrom, targetOf } from './revisions';

export type Disruption = 'rollout' | 'maxAge' | 'reboot';

/** A control plane's certificates last a year, and its renewal stops waiting two weeks before that. */
export const RENEWAL_IS_URGENT_AFTER_MS = milliseconds('351d');

export interface Gate {
  /** The machines that are due for a disruption which may begin only in a window, each with the kind of that. */
  bound: Map<Member, Disruption>;
  isOpen: boolean;
  /** The pool has to read its windows before it acts. */
  needsWindow: boolean;
  /** The times at which the gate changes by itself. */
  deadlines: number[];
}

/** Whether a disruption may begin now. */
export function mayDisrupt({ record, window }: PoolState, now: number): boolean {
  if (!window) return !record.spec.windows?.length;
  return !window.isStale && window.opensAt <= now && now < (window.closesAt ?? Infinity);
}

/** `live` are the machines that are not being deleted. */
export function gateOf(pool: PoolState, live: Member[], now: number): Gate {
  const { record, window } = pool;
  const bound = new Map<Member, Disruption>();
  const deadlines: number[] = [];
  const mayHaveWindows = record.spec.windows?.length || record.spec.template.cluster;
  const [isMadeFrom, inPlace] = [madeFrom(targetOf(pool)), new Set(toUpgrade(pool))];
  const isCurrent = (member: Member): boolean => isMadeFrom(member) && !inPlace.has(member);
  for (const member of mayHaveWindows && follows(pool, 9) && !record.deletion ? live : []) {
    // A platform that has announced its own maintenance does not wait either.
    if (member.state !== 'running' || member.notice) continue;
    const disruption = isCurrent(member) ? upkeepOf(record, member) : 'rollout';
    if (!disruption || isHurried(record, member, disruption)) continue;
    const urgentAt = disruption === 'reboot' ? Infinity : renewalIsUrgentAt(record, member);
    if (urgentAt <= now) continue;
    bound.set(member, disruption);
    if (urgentAt < Infinity) deadlines.push(urgentAt);
  }
  if (bound.size === 0) return { bound, isOpen: true, needsWindow: false, deadlines };
  const isOpen = mayDisrupt(pool, now);
  const closesAt = window?.closesAt ?? Infinity;
  return {
    bound,
    isOpen,
    needsWindow: !window || Boolean(window.isStale) || closesAt <= now,
    deadlines: isOpen ? [closesAt] : [window?.opensAt ?? Infinity, ...deadlines],
  };
}

function upkeepOf(record: PoolRecord, member: Member): Disruption | undefined {
  if (member.aged) return 'maxAge';
  return isDueForReboot(record, member) ? 'reboot' : undefined;
}

/** `rollout resume --now` is about the machines that were due at that time. */
function isHurried({ hurried, spec }: PoolRecord, member: Member, disruption: Disruption): boolean {
  return hurried !== undefined && (disruption !== 'maxAge' || agesAt(spec, member) <= hurried.at);
}

function renewalIsUrgentAt(
  { spec, version }: PoolRecord,
  { createdAt, certifiedAt = createdAt }: Member,
): number {
  return version && isServer(spec.template.roles) ? certifiedAt + RENEWAL_IS_URGENT_AFTER_MS : Infinity;
}

/** The machines whose replacement waits for a window. */
export function heldBy({ bound, isOpen }: Gate): Set<Member> {
  return new Set(isOpen ? [] : [...bound.keys()].filter((member) => bound.get(member) !== 'reboot'));
}

const liveIn = ({ members }: PoolState): number => members.filter((member) => !isLeaving(member)).length;

/**
 * A window can close after a new machine was made, and before the old one has begun to go. Both then stay, because to
 * delete either is a disruption. A scale-down goes on meanwhile, and leaves no more of that surge than there was.
 */
export function surgeLeftByScaleDown(pool: PoolState): number | undefined {
  const { size, record } = pool;
  const { replicas } = record.spec;
  return size && replicas < size.replicas && liveIn(pool) > replicas + size.surge ? size.surge : undefined;
}

/** Keeps in the pool's state what its later gates need to know of this one. */
export function noteGate(pool: PoolState, { bound, isOpen, needsWindow }: Gate): void {
  // Nobody tells an idle pool of its cluster's windows, so each rollout reads them anew.
  if (bound.size === 0) pool.window = undefined;
  if (needsWindow || (!isOpen && surgeLeftByScaleDown(pool) !== undefined)) return;
  const { replicas } = pool.record.spec;
  pool.size = { replicas, surge: Math.max(0, liveIn(pool) - replicas) };
}
