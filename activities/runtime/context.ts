import { asyncLocalStorage, CancelledFailure, Context } from '@temporalio/activity';
import type { Clock } from '../../io/clock';

/**
 * Returns a signal that aborts when the current activity attempt is cancelled. Outside an activity, it returns nothing.
 */
export function attemptSignal(): AbortSignal | undefined {
  return asyncLocalStorage.getStore()?.cancellationSignal;
}

/** The ID of the workflow that the current activity works for, such as `pool/workers`. */
export function callingWorkflow(): string {
  return Context.current().info.workflowExecution!.workflowId;
}

/** Whether the current activity was scheduled with this heartbeat timeout. It is true if no timeout is given. */
export function runsWithFailover(failoverMs: number | undefined): boolean {
  return failoverMs === undefined || Context.current().info.heartbeatTimeoutMs === failoverMs;
}

/**
 * Runs a part of the current attempt, which is cancelled with the attempt, or after this time. It then
 * throws at once, and the work stops as any activity does that is cancelled.
 */
export async function withinLimit<Result>(
  ms: number,
  clock: Clock,
  work: () => Promise<Result>,
): Promise<Result> {
  const attempt = Context.current();
  const controller = new AbortController();
  let cancel!: () => void;
  const cancelled = new Promise<never>((_, reject) => {
    cancel = () => {
      const failure = new CancelledFailure('Its activity has gone on without it.');
      controller.abort(failure);
      reject(failure);
    };
  });
  attempt.cancelled.catch(cancel);
  const part = Object.create(attempt, {
    cancellationSignal: { value: controller.signal },
    cancelled: { value: cancelled },
  }) as Context;
  const timer = clock.after(ms, cancel);
  try {
    return await Promise.race([cancelled, asyncLocalStorage.run(part, work)]);
  } finally {
    timer.close();
  }
}
