// The stored workflows of notifications.
import * as records from '../../model/stored/notifications';
import { outboxMemo } from '../../workflows/messages/memo';
import { workflowId } from '../../workflows/messages/names';
import { define } from './definition';

export const notifier = define({
  type: 'notifier',
  id: workflowId.notifier,
  schema: records.outbox,
  stateIn: ({ outbox, delivery }) => ({ ...outbox, delivery }),
  start: (outbox) => ({
    args: [outbox],
    memo: outboxMemo(outbox),
    staticSummary: `Notifies the receiver ${outbox.name}`,
  }),
});

export const notificationBatch = define({
  type: 'notificationBatch',
  id: workflowId.notificationBatch,
  schema: records.notificationBatch,
  stateIn: ({ batch }) => batch,
  // The input has what is too large for a memo.
  start: (batch) => ({
    args: [batch],
    memo: { batch },
    staticSummary: 'Holds notifications for one receiver',
  }),
});
