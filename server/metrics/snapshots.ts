import type { Gauge } from 'prom-client';
import type { Clock } from '../../io/clock';
import { takesSnapshots } from '../../model/cluster/managed/state';
import type { Cluster } from '../../model/cluster/schema';
import { newestOf } from '../../model/cluster/snapshots/schedule';

/** Returns the function that reports one cluster's snapshots and restore. */
export function snapshotGauges(
  gauge: (name: string, help: string, label: string) => Gauge,
  clock: Clock,
): (cluster: Cluster) => void {
  const of = (name: string, help: string): Gauge => gauge(`cluster_${name}`, help, 'cluster');
  const last = of('last_snapshot_timestamp_seconds', "When the cluster's newest good snapshot was taken.");
  const overdue = of('snapshot_overdue_seconds', 'For how long its scheduled snapshot has been due.');
  const failed = of('snapshot_failed', 'Whether its last snapshot has failed.');
  const restoring = of('restoring', 'Whether it is being restored from a snapshot.');

  return ({ metadata: { name: cluster }, status }) => {
    if (!takesSnapshots(status) || status.phase === 'Deleting') return;
    const [newest, due] = [newestOf(status.snapshots, clock.now()), status.nextSnapshotAt];
    if (newest) last.set({ cluster }, Date.parse(newest.time) / 1_000);
    // It is worked out here, so that it also grows while the cluster's workflow is stuck.
    overdue.set({ cluster }, due ? Math.max(0, clock.now() - Date.parse(due)) / 1_000 : 0);
    failed.set({ cluster }, Number(status.snapshotError !== undefined));
    restoring.set({ cluster }, Number(status.restore?.phase === 'Running'));
  };
}
