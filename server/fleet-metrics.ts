import { Gauge, Registry } from 'prom-client';
import { waitingSince } from '../model/attention';
import { PHASES } from '../model/phases';
import type { Feed } from './feed';

/** The state of the whole installation, for Prometheus. Every API process reports the same. */
export async function fleetMetrics(feed: Feed): Promise<string> {
  const registry = new Registry();
  const gauge = (name: string, help: string, ...labelNames: string[]): Gauge =>
    new Gauge({ name: `tenure_${name}`, help, labelNames, registers: [registry] });

  const snapshot = await feed.next().catch(() => undefined);
  gauge('ready', 'Whether Temporal and a Temporal worker answer.').set(snapshot ? 1 : 0);
  if (!snapshot) return registry.metrics();

  const machines = gauge('machines', 'Machines by phase.', 'provider', 'phase');
  const providers = gauge('provider_up', "Whether the provider's watcher can rely on it.", 'provider');
  const orphans = gauge('orphans', 'Instances that have no machine.', 'provider');
  const hosts = gauge('hosts', 'Bare-metal hosts by state.', 'provider', 'state');
  const pools = gauge('pool_machines', "A pool's desired and ready machines.", 'pool', 'state');
  const clusters = gauge('cluster_up', "Whether the cluster's Nodes can be read.", 'cluster');
  const oldest: Record<string, number> = { Pending: Infinity, Provisioning: Infinity, Deleting: Infinity };

  for (const { kind, item } of snapshot.items.values()) {
    if (kind === 'machine') {
      const { phase } = item.status;
      machines.inc({ provider: item.spec.provider, phase });
      if (phase in oldest) oldest[phase] = Math.min(oldest[phase]!, waitingSince(item)!);
    } else if (kind === 'provider') {
      for (const phase of PHASES) if (phase !== 'Deleted') machines.inc({ provider: item.name, phase }, 0);
      providers.set({ provider: item.name }, Number(item.state !== 'Unreachable'));
      orphans.set({ provider: item.name }, item.orphans);
    } else if (kind === 'pool') {
      for (const state of ['desired', 'ready'] as const) {
        pools.set({ pool: item.metadata.name, state }, item.status[state]);
      }
    } else if (kind === 'cluster') {
      clusters.set({ cluster: item.metadata.name }, Number(item.status.state !== 'Unreachable'));
    } else if (kind === 'host') hosts.inc({ provider: item.provider, state: item.state });
  }
  const waits = gauge(
    'oldest_wait_seconds',
    'The longest that a machine has been in its current step, or Pending.',
    'phase',
  );
  for (const [phase, since] of Object.entries(oldest)) {
    waits.set({ phase }, Math.max(0, (Date.now() - since) / 1_000));
  }
  return registry.metrics();
}
