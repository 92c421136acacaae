// Checks a change of a cluster's version against what its Nodes report, which its machines' records may not show.
import { identityOf, nodeIn } from '../../kubernetes/identity';
import { type ClusterInventory, isLive, serversOf } from '../../model/cluster/managed/inventory';
import { KUBELET_SKEW } from '../../model/cluster/managed/skew';
import { accessOf } from '../../model/cluster/managed/state';
import { compareVersions, minorOf } from '../../model/cluster/managed/version';
import type { ClusterRecord } from '../../model/stored/owners';
import { someOf } from '../../model/text';
import type { Dependencies } from '../dependencies';

/** A cluster that Tenure has taken over can have Nodes that are no machines, of which its status knows nothing. */
export async function assertNoKubeletIsTooOld(
  record: ClusterRecord,
  { clusters }: Dependencies,
): Promise<void> {
  const nodes = await clusters.get(accessOf(record)).nodes.next(0);
  const oldest = minorOf(record.spec.version!) - KUBELET_SKEW;
  const behind = [...nodes].filter(
    ([, { status }]) => status?.nodeInfo && minorOf(status.nodeInfo.kubeletVersion) < oldest,
  );
  if (behind.length === 0) return;
  throw new Error(
    `the Node ${someOf(behind.map(([name]) => name))} would be more than ${KUBELET_SKEW} minor versions behind. Upgrade it first.`,
  );
}

/** An upgrade in place that has failed, as by running out of time, may have upgraded its host all the same. */
export async function assertNoServerIsAhead(
  inventory: ClusterInventory,
  { clusters }: Dependencies,
): Promise<void> {
  const { cluster, pools } = inventory;
  if (!pools.some(({ spec }) => spec.inPlace)) return;
  const nodes = await clusters.get(accessOf(cluster)).nodes.next(0);
  for (const machine of serversOf(inventory).filter(isLive)) {
    const kubelet = nodeIn(nodes, identityOf(machine))?.status?.nodeInfo?.kubeletVersion;
    if (!kubelet || compareVersions(kubelet, cluster.spec.version!) <= 0) continue;
    const { name } = machine.metadata;
    throw new Error(
      `the Node ${name} runs ${kubelet} already, and Kubernetes has no downgrade. Set spec.version to ${cluster.managed!.controlPlaneVersion}, and run tenure upgrade machine ${name}.`,
    );
  }
}
