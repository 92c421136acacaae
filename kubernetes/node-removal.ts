import type { MachineRef } from '../model/machine-ref';
import { type ClusterClient, isNodeOf, nodePath, SECRETS } from './cluster-client';
import { distributionOf } from './distributions';
import type { KubeObject, Node } from './objects';

/** Deletes the machine's Node and what belongs to it. Returns the Node that has its name afterwards, if one has. */
export async function removeNode(client: ClusterClient, ref: MachineRef): Promise<Node | undefined> {
  const [api, path] = [await client.apiFor(ref), nodePath(ref.name)];
  let node = await api.find<Node>(path);
  if (isNodeOf(node, ref)) {
    await api.delete(node, path);
    node = await api.find<Node>(path);
  }
  // With a newer Node of this name, the rest is that Node's.
  for (const dependent of node ? [] : dependentsOf(ref)) {
    const object = await api.find<KubeObject>(dependent);
    if (object) await api.delete(object, dependent);
  }
  return node;
}

/** What Kubernetes does not collect by itself, or not before the name's next holder needs it gone. */
function dependentsOf({ name, cluster }: MachineRef): string[] {
  const password = distributionOf(cluster!.spec).nodeSecretName?.(name);
  return [
    `/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/${name}`,
    ...(password ? [`${SECRETS}/${password}`] : []),
  ];
}
