import type { WorkflowOutboundCallsInterceptor } from '@temporalio/workflow';
import { packMemo } from '../messages/large-memos';

/** Leaves the large pieces out of the memo of a workflow's next run, which has them in its input. */
export function packNextMemo(): WorkflowOutboundCallsInterceptor {
  return {
    continueAsNew(input, next) {
      const { options } = input;
      return next({ ...input, options: { ...options, memo: options.memo && packMemo(options.memo).packed } });
    },
  };
}
