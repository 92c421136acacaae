import { proxyActivities } from '@temporalio/workflow';
import type { Activities } from '../../activities';

/** Returns the activities as a pool calls them. The Temporal UI shows the summary beside the call. */
export const activity = (summary: string): Activities =>
  proxyActivities<Activities>({
    summary: summary.slice(0, 100),
    startToCloseTimeout: '5m',
    heartbeatTimeout: '10s',
    retry: { maximumInterval: '10s' },
  });
