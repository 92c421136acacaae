import { ActivityCancellationType, proxyActivities } from '@temporalio/workflow';
import type { Activities } from '../../activities';
import { watchOptions } from './watch-options';

/** A workflow calls it only after an activity has said that Tenure is paused, which no earlier release's history has. */
export const { waitWhilePaused } = proxyActivities<Activities>({
  ...watchOptions(10_000),
  cancellationType: ActivityCancellationType.TRY_CANCEL,
  summary: 'Wait while Tenure is paused',
});
