import type { ActivityOptions } from '@temporalio/workflow';

/**
 * The options for an activity that runs until something changes. It moves to another Temporal worker within
 * `failoverMs` if its own dies. Only the Temporal worker knows that setting, so the activity returns it.
 */
export function watchOptions(failoverMs = 5_000): ActivityOptions {
  return {
    startToCloseTimeout: '30d',
    heartbeatTimeout: failoverMs,
    retry: { initialInterval: '500ms', maximumInterval: '2s' },
  };
}
