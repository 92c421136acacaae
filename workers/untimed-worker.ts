import { Worker as Thread } from 'node:worker_threads';
import { Worker } from '@temporalio/worker';
import { ThreadedVMWorkflowCreator, WorkerThreadClient } from '@temporalio/worker/lib/workflow/threaded-vm';

type CreateWorkflowCreator = (typeof Worker)['createWorkflowCreator'];

/**
 * A Temporal worker whose workflow code has no time limit. The SDK stops workflow code after 5 s of wall-clock time,
 * which also happens if the process was only frozen. The thread then keeps that workflow's cancellation scope, and
 * later workflows inherit it and miss their own cancellation. A longer limit is no solution, because with any limit
 * Node starts a thread at each call.
 *
 * It records the workflows' stack traces only with the option `showStackTraceSources`.
 */
export class UntimedWorker extends Worker {
  protected static override async createWorkflowCreator(
    ...[workflowBundle, options, logger]: Parameters<CreateWorkflowCreator>
  ): ReturnType<CreateWorkflowCreator> {
    const untimed = { isolateExecutionTimeoutMs: undefined as never };
    if (options.showStackTraceSources) {
      return super.createWorkflowCreator(workflowBundle, { ...options, ...untimed }, logger);
    }
    const thread = new WorkerThreadClient(new Thread(require.resolve('./workflow-thread')), logger);
    await thread.send({
      type: 'init',
      workflowBundle,
      ...untimed,
      reuseV8Context: true,
      registeredActivityNames: new Set(options.activities.keys()),
      hasPatchActivationCallback: false,
    });
    return new ThreadedVMWorkflowCreator([thread]);
  }
}
