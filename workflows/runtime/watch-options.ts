import type { ActivityOptions } from '@temporalio/workflow';

/**
 * For an activity that runs until it has news, and moves to another worker within `failoverMs` if its own dies. Only the
 * worker knows that setting, so the activity returns it.
 */
export function watchOptions(failoverMs = 5_000): ActivityOptions {
  return {
    startToCloseTimeout: '30d',
    heartbeatTimeout: failoverMs,
    retry: { initialInterval: '500ms', maximumInterval: '2s' },
  };
}
