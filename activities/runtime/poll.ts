import { Context } from '@temporalio/activity';
import { PermanentError } from '../../model/errors';
import { sentenceOf } from '../../model/problem';
import { type PollOptions, type PollResult, retryingAfter, type WaitReason } from '../../model/wait';

/**
 * Looks again and again until the wait is over or has news for its workflow. `look` sets the pace: it
 * resolves when there is something fresh to see.
 */
export function pollUntil<Result>(
  poll: PollOptions,
  check: () => Promise<PollResult<Result>>,
): Promise<PollResult<Result>> {
  const { cancellationSignal, cancelled } = Context.current();
  const began = Date.now();
  const watch = async (): Promise<PollResult<Result>> => {
    for (;;) {
      cancellationSignal.throwIfAborted();
      const polled = await check().catch(asWaitReason);
      if (polled.kind === 'done') return polled;
      // A look that was cut short by the end of this attempt has seen nothing.
      cancellationSignal.throwIfAborted();
      if (Date.now() - began >= (polled.waitingFor === poll.known ? poll.limitMs : poll.quietMs)) {
        return polled;
      }
    }
  };
  return Promise.race([watch(), cancelled]);
}

/** Not being able to look is one more thing to wait out. Only what was seen can fail a machine. */
function asWaitReason(error: unknown): WaitReason {
  if (error instanceof PermanentError && error.reason !== 'ProviderRejected') throw error;
  return retryingAfter(sentenceOf(error));
}
