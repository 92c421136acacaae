import { refOf } from '../model/machine/ref';
import type { MachineRecord } from '../model/stored/machine';
import type { ClusterClients } from './cluster-client';
import { isExcludedByTenure } from './cordon';
import { readNodes } from './health';
import { nodeIn } from './identity';

/** Returns those of one cluster's machines whose Nodes are still cordoned after a drain of Tenure's. */
export async function cordonedMachines(
  clusters: ClusterClients,
  machines: MachineRecord[],
): Promise<MachineRecord[]> {
  const ref = refOf(machines[0]!);
  const nodes = await readNodes(clusters.of(ref), ref);
  return machines.filter((machine) => {
    const node = nodeIn(nodes, refOf(machine));
    return node?.spec?.unschedulable && isExcludedByTenure(node);
  });
}
