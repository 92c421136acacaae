// The thread that runs the workflows. It is the SDK's own, which begins its work at its first message.
import { BaseVMWorkflow } from '@temporalio/worker/lib/workflow/vm-shared';
import { traceOnlyWaits } from './call-stacks';

import '@temporalio/worker/lib/workflow/workflow-worker-thread';

traceOnlyWaits();

// The SDK copies a workflow's whole memo to the main thread with each of its log lines and metrics, where none is read.
const { prototype } = BaseVMWorkflow;
// eslint-disable-next-line @typescript-eslint/unbound-method -- It is called with its own object below.
const { getAndResetSinkCalls } = prototype;
prototype.getAndResetSinkCalls = async function () {
  return (await getAndResetSinkCalls.call(this)).map((call) => {
    const { workflowId, runId, workflowType, namespace, taskQueue, unsafe } = call.workflowInfo;
    const workflowInfo = { workflowId, runId, workflowType, namespace, taskQueue, unsafe };
    return { ...call, workflowInfo: workflowInfo as typeof call.workflowInfo };
  });
};
