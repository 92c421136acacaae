import type { PoolSpec } from './schema';

export interface PoolLimits {
  /** How many machines the pool may have beyond its replicas. */
  surge: number;
  /** How many ready machines a rollout may do without. */
  unavailable: number;
  /** With more unhealthy machines than this, the pool replaces none that may still be serving. */
  unhealthy: number;
}

/** The limits of a spec as whole numbers, with their defaults. */
export function limitsOf(spec: PoolSpec): PoolLimits {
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
