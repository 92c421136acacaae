// Measures how long a pool has itself seen each Node unhealthy. The times in a Node's conditions come from its host's
// clock, so they only tell one episode of a problem from the next.
import { formatDuration } from '../duration';
import { isHealingSuspended, type Member, type PoolState, type Sighting, timeoutsOf } from './members';
import type { PoolSpec } from './schema';

/** One direct read of a pool's Nodes. Each map is by machine UID. */
export interface NodeCheck {
  troubles: Record<string, Member['node']>;
  /** The UIDs of the Nodes that have problems. */
  nodeUids: Record<string, string | undefined>;
  outages: Record<string, string>;
  tookMs: number;
}

/** A problem of a Node for which its pool has a timeout. */
interface Symptom {
  episode: string;
  words: string;
  timeoutMs: number;
}

/**
 * Kubernetes notices that Nodes have fallen silent together up to this far apart, because a kubelet reports every 10 s
 * and is looked at every 5 s. Before that time has passed, one silent Node may be the first of many.
 */
export const SILENCE_SPREAD_MS = 15_000;

const CHECKS_IN_A_TIMEOUT = 10;
export const CHECK_PAUSE = { shortestMs: 1_000, withoutClockMs: 10_000, longestMs: 30_000 };

/** Of the time by which a check is late, only this much counts as seen. */
const LATE_COUNTED_MS = 1_000;
/** A check that is later than this follows a time in which Tenure was not looking, which is a break. */
const LATE_BREAK_MS = 10_000;

function symptomsOf(member: Member, spec: PoolSpec): Symptom[] {
  const { node } = member;
  if (!node || isHealingSuspended(member)) return [];
  const timeouts = timeoutsOf(spec);
  if (node.gone) return [{ episode: 'gone', words: 'missing', timeoutMs: timeouts.get('ready')! }];
  return node.problems.flatMap(({ type, status, since }) => {
    const timeoutMs = timeouts.get(type.toLowerCase());
    if (timeoutMs === undefined) return [];
    return {
      episode: `${type}=${status} ${since}`,
      words: `with ${type}=${status}`,
      timeoutMs: status === 'Unknown' ? Math.max(timeoutMs, SILENCE_SPREAD_MS) : timeoutMs,
    };
  });
}

/** The machine's present symptoms that the pool has seen, each with its sighting. */
export function seenOf({ evidence, record }: PoolState, member: Member): (Symptom & Sighting)[] {
  const sightings = evidence?.sightings[member.uid] ?? [];
  return symptomsOf(member, record.spec).flatMap((symptom) => {
    const sighting = sightings.find(({ episode }) => episode === symptom.episode);
    return sighting ? { ...symptom, ...sighting } : [];
  });
}

/** Says what the pool has seen, if it has seen the machine's Node unhealthy for the whole timeout. */
export function proofAgainst(pool: PoolState, member: Member): string | undefined {
  const overdue = seenOf(pool, member).find(({ seenMs, timeoutMs }) => seenMs >= timeoutMs);
  if (!overdue) return undefined;
  const { words, seenMs, from, timeoutMs } = overdue;
  return `Tenure saw its Node ${words} for ${formatDuration(seenMs)} without a break, since ${new Date(from).toISOString()}. That reached the timeout of ${formatDuration(timeoutMs)}, and was part of no wider outage.`;
}

export function outageOf({ evidence }: PoolState, { uid, state, node }: Member): string | undefined {
  return state === 'running' && node?.healthy === false ? evidence?.outages[uid] : undefined;
}

function usualPauseMs(spec: PoolSpec): number {
  const pauseMs = Math.min(...timeoutsOf(spec).values()) / CHECKS_IN_A_TIMEOUT;
  return Math.min(CHECK_PAUSE.longestMs, Math.max(CHECK_PAUSE.shortestMs, pauseMs));
}

/** How long after a check the next one is due. While no timeout is running, checks only look for an outage's end. */
export function checkPauseMs(pool: PoolState): number {
  const usualMs = usualPauseMs(pool.record.spec);
  const seen = pool.members.flatMap((member) => seenOf(pool, member));
  if (seen.length === 0) return Math.max(usualMs, CHECK_PAUSE.withoutClockMs);
  const left = seen.map(({ seenMs, timeoutMs }) => timeoutMs - seenMs).filter((ms) => ms > 0);
  return Math.min(usualMs, ...left);
}

/** Takes in a check of these machines. The timeout of any other machine starts again. */
export function noteCheck(pool: PoolState, checked: Member[], check: NodeCheck, now: number): void {
  const { spec } = pool.record;
  const usualMs = usualPauseMs(spec);
  const gapMs = Math.max(0, now - (pool.evidence?.checkedAt ?? now));
  const before = gapMs - check.tookMs > usualMs + LATE_BREAK_MS ? undefined : pool.evidence?.sightings;
  const countedMs = Math.min(gapMs, usualMs + LATE_COUNTED_MS);

  const sightings: Record<string, Sighting[]> = {};
  for (const member of checked) {
    const { uid } = member;
    member.node = check.troubles[uid];
    if (!member.node || check.outages[uid]) continue;
    const nodeUid = check.nodeUids[uid];
    sightings[uid] = symptomsOf(member, spec).map(({ episode }) => {
      const last = before?.[uid]?.find((each) => each.episode === episode && each.nodeUid === nodeUid);
      return last ? { ...last, seenMs: last.seenMs + countedMs } : { episode, nodeUid, from: now, seenMs: 0 };
    });
  }
  pool.evidence = { checkedAt: now, sightings, outages: check.outages };
}

/** Starts these machines' timeouts again. */
export function noteBreak({ evidence }: PoolState, members: Member[]): void {
  for (const { uid } of members) delete evidence?.sightings[uid];
}

/** A machine's own report can show a break that falls between two checks. */
export function noteReport(pool: PoolState, member: Member): void {
  const sightings = pool.evidence?.sightings;
  if (!sightings?.[member.uid]) return;
  const lasting = seenOf(pool, member).map(({ episode }) => episode);
  sightings[member.uid] = sightings[member.uid]!.filter(({ episode }) => lasting.includes(episode));
}
