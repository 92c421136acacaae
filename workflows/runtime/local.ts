import {
  ActivityFailure,
  ApplicationFailure,
  isCancellation,
  proxyLocalActivities,
} from '@temporalio/workflow';
import type { Activities } from '../../activities';
import type { LocalOutcome } from '../messages/payloads';
import type { Call } from './step';

/**
 * Calls an activity as a local activity, which costs no task of its own. The Temporal worker defers a call that would
 * hold up its workflow task, and the caller then makes it as an ordinary activity.
 */
export async function callLocally<Result>(
  invoke: Call<Result>,
  summary: string,
): Promise<LocalOutcome<Result>> {
  const activities = proxyLocalActivities<Activities>({
    summary,
    startToCloseTimeout: '5s',
    retry: { maximumAttempts: 1 },
  });
  try {
    return (await invoke(activities)) as LocalOutcome<Result>;
  } catch (error) {
    if (isCancellation(error)) throw error;
    if (!(error instanceof ApplicationFailure)) return { deferred: 'It has timed out.' };
    // The SDK throws the cause alone, where it would wrap that of an ordinary activity.
    throw new ActivityFailure('Local activity failed', summary, undefined, undefined, undefined, error);
  }
}
