// A drain or a reboot that began after a backup has left a cordon, which nothing in the restored records would take off.
// A pool would count that Node as serving, and a later reboot would take the cordon for a person's and leave it.
import { withTimeout } from '../../io/timeout';
import type { Difference } from '../../model/installation/schema';
import { messageOf } from '../../model/problem';
import type { MachineRecord } from '../../model/stored/machine';
import type { Store } from '..';
import * as remedies from './remedies';

/** Returns those of one cluster's machines whose Nodes Tenure has cordoned. */
export type CordonReader = (machines: MachineRecord[]) => Promise<MachineRecord[]>;

export async function unrecordedCordons(
  store: Store,
  read: CordonReader,
  machines: MachineRecord[],
  deadlineMs: number,
): Promise<Difference[]> {
  const inService = machines.filter(
    ({ status, footprint }) => footprint.cluster && status.phase === 'Running' && !status.maintenance,
  );
  const clusters = new Set(inService.map(({ spec }) => spec.cluster!));
  const found = [...clusters].map(async (cluster) => {
    try {
      const own = inService.filter(({ spec }) => spec.cluster === cluster);
      return (await withTimeout(read(own), deadlineMs, store.clock)).map(remedies.unrecordedCordon);
    } catch (error) {
      // A cluster that is down must not keep the others from being healed, unless a resume would go on to reboot its nodes.
      const isRebooting = (await store.pools.list()).some(
        ({ spec, status }) => spec.template.cluster === cluster && status.reboot,
      );
      return isRebooting ? [remedies.unreadableCluster(cluster, messageOf(error))] : [];
    }
  });
  return (await Promise.all(found)).flat();
}
