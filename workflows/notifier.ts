import { log, makeContinueAsNewFunc, proxyActivities, setHandler, workflowInfo } from '@temporalio/workflow';
import type { Activities } from '../activities';
import { applyToOutbox } from '../model/notifications/outbox';
import type { Outbox } from '../model/stored/notifications';
import { outboxChanged } from './messages/definitions';
import { outboxMemo } from './messages/memo';
import { withCancelHandler } from './runtime/cancellation';
import { upsertMemo } from './runtime/memo';
import { watchOptions } from './runtime/watch-options';

/**
 * A Temporal worker with an older configuration, or a slip in an edit, must not cost a receiver what waits for it. So
 * its outbox goes only after this long without it.
 */
const LONGEST_UNCONFIGURED_MS = 3_600_000;

/** `notifications/<receiver>` holds a receiver's outbox, and keeps the activity running that fills and empties it. */
export async function notifier(outbox: Outbox, unconfiguredSince?: number): Promise<void> {
  setHandler(outboxChanged, (uid, change) => {
    if (uid !== outbox.uid) return;
    applyToOutbox(outbox, change);
    upsertMemo('delivery' in change ? { delivery: outbox.delivery } : outboxMemo(outbox));
  });

  // A cancellation is ignored, because only the configuration says who is told.
  await withCancelHandler(
    () => {},
    async () => {
      for (let failoverMs: number | undefined; !workflowInfo().continueAsNewSuggested;) {
        const { notifyReceiver } = proxyActivities<Activities>({
          ...watchOptions(failoverMs),
          summary: 'Find what is new in the records, and deliver it',
        });
        const round = await notifyReceiver(outbox.name);
        failoverMs = round.failoverMs;
        unconfiguredSince = round.wasConfigured ? undefined : (unconfiguredSince ?? Date.now());
        if (unconfiguredSince && Date.now() - unconfiguredSince >= LONGEST_UNCONFIGURED_MS) {
          return log.info(`receiver ${outbox.name} has left the configuration`, { receiver: outbox.name });
        }
      }
      await makeContinueAsNewFunc<typeof notifier>({ memo: outboxMemo(outbox) })(outbox, unconfiguredSince);
    },
  );
}

/** `notification-batch/<outbox UID>/<number>` has notifications in its memo. Its ID is the lock, so it does nothing. */
export function notificationBatch(): Promise<void> {
  return Promise.resolve();
}
