import { proxyActivities } from '@temporalio/workflow';
import type { Activities } from '../../activities';

export const { readProgress, stopSagas } = proxyActivities<Activities>({
  summary: 'Read how far the terminated saga came',
  startToCloseTimeout: '10s',
  retry: { maximumInterval: '10s' },
});
