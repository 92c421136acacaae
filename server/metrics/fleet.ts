import { Gauge, Registry } from 'prom-client';
import type { Clock } from '../../io/clock';
import { isServing, maintenanceWaitingSince, waitingSince } from '../../model/machine/attention';
import { PHASES } from '../../model/machine/phases';
import { POOL_LABEL } from '../../model/pool/members';
import type { Feed } from '../events/feed';
import { snapshotGauges } from './snapshots';

/** The state of the whole installation, for Prometheus. Every API process reports the same. */
export async function fleetMetrics(feed: Feed, clock: Clock): Promise<string> {
  const registry = new Registry();
  const gauge = (name: string, help: string, ...labelNames: string[]): Gauge =>
    new Gauge({ name: `tenure_${name}`, help, labelNames, registers: [registry] });

  const snapshot = await feed.next().catch(() => undefined);
  gauge('ready', 'Whether Temporal and a Temporal worker answer.').set(snapshot ? 1 : 0);
  if (!snapshot) return registry.metrics();

  const unreadableOf = (kind: string): number =>
    snapshot.unreadable.filter((each) => each.kind === kind).length;
  gauge('machines_unreadable', 'Machines whose records cannot be read. No other metric counts them.').set(
    unreadableOf('machine'),
  );
  const unreadable = gauge('resources_unreadable', 'Other resources whose records cannot be read.', 'kind');
  for (const kind of ['pool', 'cluster', 'provider', 'host']) unreadable.set({ kind }, unreadableOf(kind));
  const machines = gauge('machines', 'Machines by phase.', 'provider', 'phase');
  const providers = gauge('provider_up', "Whether the provider's watcher can rely on it.", 'provider');
  const orphans = gauge('orphans', 'Instances that have no machine.', 'provider');
  const hosts = gauge('hosts', 'Bare-metal hosts by state.', 'provider', 'state');
  const pools = gauge('pool_machines', "A pool's desired, ready and unhealthy machines.", 'pool', 'state');
  const clusters = gauge('cluster_up', "Whether the cluster's Nodes can be read.", 'cluster');
  const unhealthy = gauge(
    'machines_unhealthy',
    'Running machines whose Node or instance is down.',
    'provider',
  );
  const stalled = gauge(
    'cluster_stalled',
    "Whether the cluster's founding, upgrade or restore needs a person.",
    'cluster',
  );
  const snapshots = snapshotGauges(gauge, clock);
  const oldest: Record<string, number> = { Pending: Infinity, Provisioning: Infinity, Deleting: Infinity };
  let oldestMaintenance = Infinity;

  for (const { kind, item } of snapshot.items.values()) {
    if (kind === 'machine') {
      const { phase } = item.status;
      machines.inc({ provider: item.spec.provider, phase });
      if (phase in oldest) oldest[phase] = Math.min(oldest[phase]!, waitingSince(item)!);
      if (phase === 'Running' && !item.status.maintenance && !isServing(item)) {
        unhealthy.inc({ provider: item.spec.provider });
        const pool = item.metadata.labels[POOL_LABEL];
        if (pool) pools.inc({ pool, state: 'unhealthy' });
      }
      oldestMaintenance = Math.min(oldestMaintenance, maintenanceWaitingSince(item) ?? Infinity);
    } else if (kind === 'provider') {
      for (const phase of PHASES) if (phase !== 'Deleted') machines.inc({ provider: item.name, phase }, 0);
      unhealthy.inc({ provider: item.name }, 0);
      providers.set({ provider: item.name }, Number(item.state !== 'Unreachable'));
      orphans.set({ provider: item.name }, item.orphans);
    } else if (kind === 'pool') {
      pools.inc({ pool: item.metadata.name, state: 'unhealthy' }, 0);
      for (const state of ['desired', 'ready'] as const) {
        pools.set({ pool: item.metadata.name, state }, item.status[state]);
      }
    } else if (kind === 'cluster') {
      clusters.set({ cluster: item.metadata.name }, Number(item.status.state !== 'Unreachable'));
      stalled.set({ cluster: item.metadata.name }, Number(item.status.stalled === true));
      snapshots(item);
    } else if (kind === 'host') hosts.inc({ provider: item.provider, state: item.state });
  }
  const waits = gauge(
    'oldest_wait_seconds',
    'The longest that a machine has been in its current step, or Pending.',
    'phase',
  );
  for (const [phase, since] of Object.entries(oldest)) {
    waits.set({ phase }, Math.max(0, (clock.now() - since) / 1_000));
  }
  gauge(
    'oldest_maintenance_seconds',
    'The age of the oldest drain or reboot that has not ended as asked.',
  ).set(Math.max(0, (clock.now() - oldestMaintenance) / 1_000));
  return registry.metrics();
}
