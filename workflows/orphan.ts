import { proxyActivities } from '@temporalio/workflow';
import type { Activities } from '../activities';
import type { Orphan } from '../model/provider';

const { destroyOrphan } = proxyActivities<Activities>({
  summary: 'Destroy the instance, if it still has no machine, and wait until it is gone',
  scheduleToCloseTimeout: '30m',
  heartbeatTimeout: '10s',
  retry: { maximumInterval: '15s' },
});

/** `orphan/<provider>/<instance>`: deletes an orphan that an operator has asked to delete. */
export function deleteOrphan(orphan: Orphan): Promise<void> {
  return destroyOrphan(orphan);
}
