import { ApplicationFailure, asyncLocalStorage, CancelledFailure, Context } from '@temporalio/activity';
import { messageOf } from '../model/problem';
import { withFullStop } from '../model/text';
import { WORKER_STOPPED } from '../workflows/messages';
import { PermanentError } from './providers/provider';

type Activity = (...args: never[]) => Promise<unknown>;

/** Within each heartbeat timeout. The SDK sends on only one of them, and a thousand waits make the others count. */
const HEARTBEATS = 6;
const MESSAGE_LENGTH = 1_000;

/** Aborts when the current activity attempt is no longer wanted. There is none outside an activity. */
export function attemptSignal(): AbortSignal | undefined {
  return asyncLocalStorage.getStore()?.cancellationSignal;
}

/** The ID of the workflow that the current activity works for, such as `pool/workers`. */
export function callingWorkflow(): string {
  return Context.current().info.workflowExecution!.workflowId;
}

/** Whether the current activity was scheduled with this heartbeat timeout, if one is asked for. */
export function runsWithFailover(failoverMs: number | undefined): boolean {
  return failoverMs === undefined || Context.current().info.heartbeatTimeoutMs === failoverMs;
}

/** An error as one sentence of bounded length. */
export function sentenceOf(error: unknown): string {
  return withFullStop(messageOf(error).trim().slice(0, MESSAGE_LENGTH));
}

/**
 * Makes activities heartbeat, and fail with a sentence and nothing else: an error's causes and fields may
 * hold credentials, and would reach the history. A permanent error's type is its failure reason.
 */
export function supervised<All extends Record<keyof All, Activity>>(activities: All): All {
  const supervise =
    (activity: Activity): Activity =>
    async (...args) => {
      const context = Context.current();
      const { heartbeatTimeoutMs } = context.info;
      const pulse = heartbeatTimeoutMs
        ? setInterval(() => context.heartbeat(Date.now()), heartbeatTimeoutMs / HEARTBEATS)
        : undefined;
      try {
        return await activity(...args);
      } catch (error) {
        if (context.cancellationSignal.aborted && context.cancellationDetails?.workerShutdown) {
          throw Object.assign(
            ApplicationFailure.retryable('Its worker is stopping.', WORKER_STOPPED, Date.now()),
            { stack: '' },
          );
        }
        if (context.cancellationSignal.aborted) throw new CancelledFailure('No longer wanted.');
        const type = error instanceof PermanentError ? error.reason : 'PassingError';
        throw Object.assign(ApplicationFailure.create({ message: sentenceOf(error), type }), { stack: '' });
      } finally {
        clearInterval(pulse);
      }
    };
  return Object.fromEntries(
    Object.entries<Activity>(activities).map(([name, activity]) => [name, supervise(activity)]),
  ) as All;
}
