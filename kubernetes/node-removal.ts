import type { ClusterSpec } from '../model/cluster/schema';
import type { MachineRef } from '../model/machine/ref';
import type { KubeApi } from './api';
import { type ClusterClient, nodePath } from './cluster-client';
import { SECRETS } from './cluster-connection';
import { distributionOf } from './distributions';
import { isNodeOf } from './identity';
import type { KubeObject, Node } from './objects';

/** A gone instance's addresses may be another host's by now, so they do not count for the removal of a Node. */
const withoutAddresses = (ref: MachineRef): MachineRef => ({ ...ref, addresses: undefined });

/** Deletes the machine's Nodes and the objects that belong to them. Returns one that is still there afterwards. */
export async function removeNodes(client: ClusterClient, ref: MachineRef): Promise<Node | undefined> {
  const { own } = await client.nodesOf(withoutAddresses(ref));
  const api = await client.api();
  let leaving: Node | undefined;
  for (const name of new Set([ref.name, ...own.map(({ metadata }) => metadata.name)])) {
    const node = own.find(({ metadata }) => metadata.name === name);
    if (node) await api.delete(node, nodePath(name));
    const remaining = await api.find<Node>(nodePath(name));
    if (isNodeOf(remaining, withoutAddresses(ref))) leaving = remaining;
    // If a Node of this name still exists, the dependent objects belong to it and stay.
    if (!remaining) await removeDependents(api, name, ref.cluster!.spec);
  }
  return leaving;
}

/** Deletes the objects that Kubernetes does not delete with a Node, or not soon enough for the next machine of the same name. */
export async function removeDependents(api: KubeApi, node: string, cluster: ClusterSpec): Promise<void> {
  const password = distributionOf(cluster).nodeSecretName?.(node);
  const paths = [
    `/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/${node}`,
    ...(password ? [`${SECRETS}/${password}`] : []),
  ];
  for (const path of paths) {
    const object = await api.find<KubeObject>(path);
    if (object) await api.delete(object, path);
  }
}
