import { asyncLocalStorage, Context } from '@temporalio/activity';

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
