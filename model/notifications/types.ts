// What Tenure notifies of. Receivers match on these names, and outboxes store them, so they never change.

const SECOND = 1_000;
const MINUTE = 60 * SECOND;

/** What needs a person, once it has lasted for `afterMs`. Most things mend themselves sooner. */
export const PROBLEMS = {
  'tenure.machine.failed': { afterMs: 0, words: 'failed' },
  'tenure.machine.stuck': { afterMs: 10 * MINUTE, words: 'stuck' },
  'tenure.machine.unhealthy': { afterMs: 10 * MINUTE, words: 'unhealthy' },
  'tenure.pool.failing': { afterMs: 0, words: 'failing' },
  'tenure.pool.degraded': { afterMs: 20 * MINUTE, words: 'degraded' },
  'tenure.pool.stalled': { afterMs: 30 * SECOND, words: 'stalled' },
  'tenure.cluster.unreachable': { afterMs: 30 * SECOND, words: 'unreachable' },
  'tenure.cluster.stalled': { afterMs: 30 * SECOND, words: 'stalled' },
  'tenure.cluster.snapshotmissed': { afterMs: 0, words: 'overdue for a snapshot' },
  'tenure.provider.unreachable': { afterMs: 30 * SECOND, words: 'unreachable' },
  'tenure.host.quarantined': { afterMs: 0, words: 'quarantined' },
  'tenure.orphan.found': { afterMs: 10 * MINUTE, words: 'found' },
  'tenure.installation.paused': { afterMs: 0, words: 'paused' },
} as const;
export type ProblemType = keyof typeof PROBLEMS;

/** The work whose end is reported. */
export const ENDINGS = {
  'tenure.pool.rolledout': { words: 'rolled out' },
  'tenure.pool.refreshed': { words: 'refreshed' },
  'tenure.pool.rebooted': { words: 'rebooted' },
  'tenure.cluster.upgraded': { words: 'upgraded' },
  'tenure.cluster.restored': { words: 'restored' },
  'tenure.cluster.notrestored': { words: 'not restored' },
} as const;
export type EndingType = keyof typeof ENDINGS;

export const kindOf = (type: string): string => type.split('.')[1]!;

/** The type that says that a problem of this type has passed. */
export const resolutionOf = (type: string): string => `tenure.${kindOf(type)}.resolved`;

export const isProblem = (type: string): type is ProblemType => type in PROBLEMS;

export const NOTIFICATION_TYPES = [
  ...Object.keys(PROBLEMS),
  ...new Set(Object.keys(PROBLEMS).map(resolutionOf)),
  ...Object.keys(ENDINGS),
];

/** Such as `rolled out`. */
export function wordsFor(type: string): string {
  const known: Record<string, { words: string }> = { ...PROBLEMS, ...ENDINGS };
  return known[type]?.words ?? type.split('.')[2]!;
}

/** A pattern is a type, or the start of one and a `*`. It may leave out `tenure.`. */
export function matchesType(pattern: string, type: string): boolean {
  return [type, type.slice('tenure.'.length)].some((name) =>
    pattern.endsWith('*') ? name.startsWith(pattern.slice(0, -1)) : name === pattern,
  );
}
