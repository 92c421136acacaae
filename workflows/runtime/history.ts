import { workflowInfo } from '@temporalio/workflow';
import { rejection } from '../messages/rejections';

/** Temporal terminates a run at 50 MiB or 51,200 events. This leaves room for what the run still has to finish. */
const FULL = { bytes: 20 * 2 ** 20, events: 15_000 };

/** Whether the run has gone on for far longer than Temporal suggests. */
export function historyIsFull(): boolean {
  const { historySize, historyLength } = workflowInfo();
  return historySize > FULL.bytes || historyLength > FULL.events;
}

/** Call it in a validator, so that no request is accepted that could make Temporal terminate the workflow. */
export function refuseIfHistoryIsFull(what: string): void {
  if (!historyIsFull()) return;
  throw rejection(
    'Busy',
    `The ${what} has had too many changes during one step. Nothing was changed: try again when that step has ended.`,
  );
}
