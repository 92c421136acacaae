import { Gauge, Registry } from 'prom-client';
import type { Backend } from '../backend';

/** A receiver that is down cannot be told so itself. The gauges are left out while Temporal cannot be read. */
export async function receiverMetrics(backend: Backend, names: string[]): Promise<string> {
  if (names.length === 0) return '';
  const statuses = await backend.useAtOnce((store) => store.notifications.statuses(names)).catch(() => []);
  const registry = new Registry();
  const gauge = (name: string, help: string): Gauge =>
    new Gauge({ name, help, labelNames: ['receiver'], registers: [registry] });
  const up = gauge('tenure_receiver_up', 'Whether the receiver accepts its notifications.');
  const backlog = gauge(
    'tenure_notifications_waiting',
    'The notifications that the receiver has not accepted.',
  );
  for (const { name: receiver, state, waiting } of statuses) {
    up.set({ receiver }, Number(state === 'Ready'));
    backlog.set({ receiver }, waiting);
  }
  return registry.metrics();
}
