import { proxyActivities } from '@temporalio/workflow';

const { nothing } = proxyActivities<{ nothing: () => Promise<void> }>({ startToCloseTimeout: '1m' });

export async function floor(): Promise<void> {
  for (let count = 0; count < 5; count++) await nothing();
}
