// When a managed cluster takes a snapshot by itself.
import { nextTime } from '../../schedule';
import type { ClusterRecord } from '../../stored/owners';
import type { ClusterStatus } from '../schema';

const [MINUTE_MS, HOUR_MS, DAY_MS] = [60_000, 3_600_000, 86_400_000];

/** Whether a wrong clock has dated the snapshot, so that nothing says how old it is. */
export const isFutureDated = ({ time }: { time: string }, now: number): boolean =>
  Date.parse(time) > now + HOUR_MS;

/** The newest of these, which are in the order of their dates, that is not dated in the future. */
export function newestOf<Dated extends { time: string }>(
  snapshots: Dated[] | undefined,
  now: number,
): Dated | undefined {
  return snapshots?.findLast((each) => !isFutureDated(each, now));
}

/**
 * The first of the schedule's times after the last good snapshot. So a time that passes while Tenure or the cluster is
 * down stays due, and several such times make one snapshot. A snapshot that a wrong clock has dated in the future does
 * not count, or none would be taken until then, and none be missed.
 */
function dueAt({ spec, status, founding }: ClusterRecord, now: number): number {
  const { schedule, timeZone } = spec.snapshots ?? {};
  const last = newestOf(status.snapshots, now)?.time ?? founding?.foundedAt;
  if (schedule === 'never' || !last) return Infinity;
  return schedule ? nextTime({ schedule, timeZone }, Date.parse(last)) : Date.parse(last) + DAY_MS;
}

/** After a failure, the pauses double from a minute to an hour. */
export function isSnapshotDue(cluster: ClusterRecord, now: number): boolean {
  const [due, failedAt = -Infinity] = [dueAt(cluster, now), cluster.managed?.snapshotFailedAt];
  return now >= due && now >= failedAt + Math.min(HOUR_MS, Math.max(MINUTE_MS, failedAt - due));
}

export function scheduleStatusOf(
  cluster: ClusterRecord,
  now: number,
): Pick<ClusterStatus, 'nextSnapshotAt' | 'snapshotMissedAt'> {
  const due = dueAt(cluster, now);
  const time = due < Infinity ? new Date(due).toISOString() : undefined;
  return { nextSnapshotAt: time, snapshotMissedAt: now >= due + HOUR_MS ? time : undefined };
}
