import { condition, patched } from '@temporalio/workflow';
import { milliseconds } from '../../model/duration';
import { isBlocked } from '../../model/wait';
import type { Saga } from './saga';
import type { StepOutcome } from './step';

/** Under `abandon`, a step that meets no error may wait this long, and a call may take this long. */
const ABANDON_GRACE_MS = 15_000;

/**
 * A step that has had no answer yet may only be waiting for a Temporal worker. So `abandon` limits each of its calls,
 * from the moment when a Temporal worker takes it, and not the step as a whole.
 */
const limitsEachCall = (): boolean => patched('abandon-times-calls');

/** Runs one teardown step, and keeps the saga's timeout running except while the step is blocked. */
export async function withTeardownTimeout(
  saga: Saga,
  abandons: () => boolean,
  perform: (callLimitMs: () => number | undefined) => Promise<StepOutcome>,
): Promise<StepOutcome> {
  const deleteTimeoutMs = milliseconds(saga.machine.spec.timeouts.delete);
  const wantedTimeoutMs = (): number | undefined => {
    if (isBlocked(saga.waitReason)) return undefined;
    if (!abandons() || (!saga.waitReason && limitsEachCall())) return deleteTimeoutMs;
    return Math.min(deleteTimeoutMs, ABANDON_GRACE_MS);
  };
  const callLimitMs = (): number | undefined =>
    abandons() && limitsEachCall() ? ABANDON_GRACE_MS : undefined;

  saga.waitReason = undefined;
  let timeoutMs = wantedTimeoutMs();
  // Normally one timeout spans all the steps. Under `abandon`, each step gets its own.
  if (abandons() || !saga.timeout.running) saga.timeout.start(timeoutMs!, 'teardown');

  let ended = false;
  const outcome = perform(callLimitMs).finally(() => (ended = true));
  for (;;) {
    await condition(() => ended || wantedTimeoutMs() !== timeoutMs);
    if (ended) {
      if (abandons()) saga.timeout.stop();
      return outcome;
    }
    timeoutMs = wantedTimeoutMs();
    if (timeoutMs === undefined) saga.timeout.stop();
    else saga.timeout.start(timeoutMs, 'teardown');
  }
}
