// How an outbox changes. Its workflow and its activity each apply the same changes to their own copy.
import type { Delivery, NotificationBatch, Outbox } from '../stored/notifications';
import type { ReceiverStatus } from './schema';

export type OutboxChange =
  { number: number; batch: Omit<NotificationBatch, 'notifications'> } | { delivery: Delivery };

/** A change may arrive twice, or from an attempt that has been given up, and then changes nothing. */
export function applyToOutbox(outbox: Outbox, change: OutboxChange): void {
  if ('delivery' in change) {
    if (change.delivery.next >= outbox.delivery.next) outbox.delivery = change.delivery;
    return;
  }
  if (change.number !== outbox.next) return;
  const { told, horizon, total } = change.batch;
  Object.assign(outbox, { next: outbox.next + 1, horizon: Math.max(outbox.horizon, horizon), total });
  for (const [key, entry] of Object.entries(told)) {
    if (entry) outbox.told[key] = entry;
    else delete outbox.told[key];
  }
  const isCurrent = ({ time }: { time: string }): boolean => Date.parse(time) >= horizon;
  if (!outbox.imported?.some(({ failures }) => failures.some(isCurrent))) delete outbox.imported;
}

export function receiverStatusOf(name: string, outbox: Outbox | undefined): ReceiverStatus {
  const { last, failing, total = 0 } = outbox?.delivery ?? {};
  return {
    name,
    state: failing ? 'Failing' : 'Ready',
    waiting: Math.max(0, (outbox?.total ?? 0) - total),
    deliveredAt: last && new Date(last.at).toISOString(),
    failingSince: failing && new Date(failing.since).toISOString(),
    message: failing?.message ?? '',
  };
}
