import { dirname, join } from 'node:path';
import { Worker as Thread } from 'node:worker_threads';
import { Worker } from '@temporalio/worker';
import { ThreadedVMWorkflowCreator, WorkerThreadClient } from '@temporalio/worker/lib/workflow/threaded-vm';

type CreateWorkflowCreator = (typeof Worker)['createWorkflowCreator'];

/**
 * A Temporal worker whose workflow code has no time limit. The SDK stops workflow code after 5 s of wall-clock time,
 * which also happens if the process was only frozen. The thread then keeps that workflow's cancellation scope, and
 * later workflows inherit it and miss their own cancellation. A longer limit is no solution, because with any limit
 * Node starts a thread at each call. test/service/temporal-faults.test.ts shows the fault.
 *
 * A bundle that the build has made runs in the thread of `workflow-thread.ts`, which was built beside it.
 */
export class UntimedWorker extends Worker {
  protected static override async createWorkflowCreator(
    ...[workflowBundle, options, logger]: Parameters<CreateWorkflowCreator>
  ): ReturnType<CreateWorkflowCreator> {
    const isolateExecutionTimeoutMs = undefined as never;
    if (!options.workflowBundle || !('codePath' in options.workflowBundle)) {
      return super.createWorkflowCreator(workflowBundle, { ...options, isolateExecutionTimeoutMs }, logger);
    }
    const script = join(dirname(options.workflowBundle.codePath), 'workers', 'workflow-thread.js');
    const thread = new WorkerThreadClient(new Thread(script), logger);
    await thread.send({
      type: 'init',
      workflowBundle,
      isolateExecutionTimeoutMs,
      reuseV8Context: true,
      registeredActivityNames: new Set(options.activities.keys()),
      hasPatchActivationCallback: false,
    });
    return new ThreadedVMWorkflowCreator([thread]);
  }
}
