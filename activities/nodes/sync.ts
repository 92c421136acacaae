// Keeps the Nodes of a cluster's Running machines as those machines have them.
import pLimit from 'p-limit';
import { hasStatus, ignoringStatus } from '../../kubernetes/api';
import type { ClusterClient } from '../../kubernetes/cluster-client';
import { identityOf, nodeIn } from '../../kubernetes/identity';
import { applySettings, hasSettings } from '../../kubernetes/node-settings';
import type { Node } from '../../kubernetes/objects';
import { sentenceOf } from '../../model/problem';
import type { MachineRecord } from '../../model/record';
import type { Store } from '../../store';

export interface WatchedCluster {
  store: Store;
  client: ClusterClient;
  nodes: ReadonlyMap<string, Node>;
}

/** Returns a text for each Node that was out of date. It is empty unless the cluster has refused the change. */
export async function syncNodes(
  { client, nodes }: WatchedCluster,
  machines: MachineRecord[],
): Promise<string[]> {
  const update = async (machine: MachineRecord): Promise<string[]> => {
    const { spec, status, generation, initialNode } = machine;
    const node = generation && status.phase === 'Running' && nodeIn(nodes, identityOf(machine));
    if (!node || hasSettings(node, spec.node)) return [];
    try {
      // A Node that has changed since it was read is tried again in the next round.
      const change = { wanted: spec.node, initial: initialNode, roles: spec.roles };
      await ignoringStatus([404, 409], applySettings(await client.api(), node, change));
      return [''];
    } catch (error) {
      if (!hasStatus(error, 400, 403, 422)) throw error;
      return [`The Node ${node.metadata.name} cannot get its labels and taints. ${sentenceOf(error)}`];
    }
  };
  const limit = pLimit(8);
  return (await Promise.all(machines.map((machine) => limit(() => update(machine))))).flat();
}
