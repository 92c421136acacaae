// The SDK's thread for workflow code, without the hook by which it records a stack trace for every promise. That hook
// takes more than half of the thread's time, and only the query `__stack_trace` needs it.
import { globalHandlers } from '@temporalio/worker/lib/workflow/vm-shared';

Object.assign(globalHandlers, { setPromiseHook() {} });
// eslint-disable-next-line @typescript-eslint/no-require-imports -- It must listen before the first message, and after the line above.
require('@temporalio/worker/lib/workflow/workflow-worker-thread');
