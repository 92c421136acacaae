import { Worker } from '@temporalio/worker';

type CreateWorkflowCreator = (typeof Worker)['createWorkflowCreator'];

/**
 * A worker whose workflow code has no time limit. The SDK cuts it off after 5 s by the clock, so also when the
 * process was only frozen. The thread then keeps that workflow's cancellation scope, and later workflows take it
 * for their own and miss their cancel. A longer limit is not enough: for any, Node starts a thread at each call.
 */
export class UntimedWorker extends Worker {
  protected static override createWorkflowCreator(
    ...[bundle, options, logger]: Parameters<CreateWorkflowCreator>
  ): ReturnType<CreateWorkflowCreator> {
    const untimed = { ...options, isolateExecutionTimeoutMs: undefined as never };
    return super.createWorkflowCreator(bundle, untimed, logger);
  }
}
