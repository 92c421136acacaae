// What a pool needs on its Nodes beyond their settings.
import pLimit from 'p-limit';
import { ignoringStatus } from '../../kubernetes/api';
import { type ClusterClient, nodePath } from '../../kubernetes/cluster-client';
import { identityOf, nodeIn } from '../../kubernetes/identity';
import { setOutdated } from '../../kubernetes/node-settings';
import type { Node } from '../../kubernetes/objects';
import { agesAt } from '../../model/pool/age';
import { ownProviderId } from '../../model/pool/autoscale';
import { memberOf } from '../../model/pool/members';
import { targetOf, updatedIn } from '../../model/pool/revisions';
import type { MachineRecord } from '../../model/stored/machine';
import type { PoolRecord } from '../../model/stored/owners';

/**
 * Taints the Nodes that a rollout will replace, and takes the taint off the others. A Node of an autoscaled pool also
 * gets a provider ID if nothing else will give it one, because the autoscaler deletes an instance that no Node names.
 */
export async function markPoolNodes(
  client: ClusterClient,
  nodes: ReadonlyMap<string, Node>,
  machines: MachineRecord[],
  pools: PoolRecord[],
  now: number,
): Promise<void> {
  const running = machines.filter(({ status, owner }) => owner && status.phase === 'Running');
  if (running.length === 0) return;
  const owners = new Set(running.map(({ owner }) => owner!.uid));
  const byUid = new Map(
    pools
      .filter(({ metadata }) => owners.has(metadata.uid))
      .map((record) => [record.metadata.uid, { record, isUpdated: updatedIn(targetOf({ record })) }]),
  );
  // This looks at the kubeconfig's file, so it is not done for each machine.
  const api = await client.api();
  const mark = async (machine: MachineRecord): Promise<void> => {
    const { metadata, owner, footprint } = machine;
    const pool = byUid.get(owner!.uid);
    const node = pool && nodeIn(nodes, identityOf(machine));
    if (!node) return;
    const member = memberOf(machine);
    const isOutdated = !pool.isUpdated(member) || agesAt(pool.record.spec, member) <= now;
    // A Node that has changed since it was read is tried again in the watcher's next round.
    await ignoringStatus([404, 409], setOutdated(api, node, isOutdated));
    if (pool.record.spec.autoscale && !node.spec?.providerID && !footprint.cluster?.spec.cloudProvider) {
      const change = { spec: { providerID: ownProviderId(metadata.uid) } };
      await ignoringStatus([404, 409, 422], api.patch(node, nodePath(node.metadata.name), change));
    }
  };
  const limit = pLimit(8);
  await Promise.all(running.map((machine) => limit(() => mark(machine))));
}
