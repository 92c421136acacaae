import type { InstanceNotice } from '..';
import type { Vm } from './labels';

/** An instance that migrates live is not disturbed by maintenance. A spot instance stops when it is preempted. */
export function noticeOn({ status, scheduling, resourceStatus }: Vm): Omit<InstanceNotice, 'id'> | undefined {
  if (status === 'STOPPING' && scheduling?.provisioningModel === 'SPOT') {
    return { kind: 'interruption', message: 'Compute Engine is stopping the spot instance.' };
  }
  const maintenance = resourceStatus?.upcomingMaintenance;
  if (!maintenance?.windowStartTime || scheduling?.onHostMaintenance !== 'TERMINATE') return undefined;
  return {
    kind: 'maintenance',
    message: `Compute Engine stops the instance for maintenance from ${maintenance.windowStartTime} on.`,
  };
}
