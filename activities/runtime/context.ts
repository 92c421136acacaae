import { asyncLocalStorage, Context } from '@temporalio/activity';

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
