import type { MachineRef } from '../model/machine-ref';
import { type ClusterClient, nodePath, SECRETS } from './cluster-client';
import { distributionOf } from './distributions';
import { isNodeOf } from './identity';
import type { KubeObject, Node } from './objects';

/**
 * Deletes the machine's Node and the objects that belong to it. Returns the Node that has the name afterwards, if there
 * is one.
 */
export async function removeNode(client: ClusterClient, ref: MachineRef): Promise<Node | undefined> {
  const [api, path] = [await client.apiFor(ref), nodePath(ref.name)];
  let node = await api.find<Node>(path);
  if (isNodeOf(node, ref)) {
    await api.delete(node, path);
    node = await api.find<Node>(path);
  }
  // If a Node of this name still exists, the dependent objects belong to it and stay.
  for (const dependent of node ? [] : dependentsOf(ref)) {
    const object = await api.find<KubeObject>(dependent);
    if (object) await api.delete(object, dependent);
  }
  return node;
}

/**
 * The objects that Kubernetes does not delete with a Node, or not soon enough for the next machine of the same name.
 */
function dependentsOf({ name, cluster }: MachineRef): string[] {
  const password = distributionOf(cluster!.spec).nodeSecretName?.(name);
  return [
    `/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/${name}`,
    ...(password ? [`${SECRETS}/${password}`] : []),
  ];
}
