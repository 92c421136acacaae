// Removes the Nodes that a snapshot has brought back, and makes those that it lacks.
import type { ClusterSpec } from '../../model/cluster/schema';
import type { MachineRecord } from '../../model/stored/machine';
import { ignoringStatus, type KubeApi } from '../api';
import { nodePath } from '../cluster-client';
import { marksOf } from '../identity';
import { taintsOf } from '../join/request';
import { removeDependents } from '../node-removal';
import type { Node } from '../objects';
import { isMirror, podsOn } from '../pods';

/** Returns whether it is gone. */
export async function removeNode(api: KubeApi, node: Node, cluster: ClusterSpec): Promise<boolean> {
  const { name } = node.metadata;
  await api.delete(node, nodePath(name));
  if (await api.find(nodePath(name))) return false;
  // Kubernetes collects these only after a while, and kubeadm's next join would look for etcd where they say.
  for (const { metadata } of (await podsOn(api, name)).filter(isMirror)) {
    const path = `/api/v1/namespaces/${metadata.namespace}/pods/${metadata.name}`;
    const body = { gracePeriodSeconds: 0, preconditions: { uid: metadata.uid } };
    await ignoringStatus([404, 409], api.call('DELETE', path, { body }));
  }
  await removeDependents(api, name, cluster);
  return true;
}

/** Makes the Node as the machine's kubelet has registered it, without the startup taints. The kubelet fills its status in. */
export function createNode(
  api: KubeApi,
  { metadata: { name, uid }, spec, footprint }: MachineRecord,
  moreLabels?: (draft: Node) => Record<string, string>,
): Promise<Node> {
  const marks = marksOf(uid);
  const draft = {
    metadata: {
      name,
      labels: {
        'kubernetes.io/hostname': name,
        'kubernetes.io/os': 'linux',
        ...spec.node?.labels,
        ...marks.labels,
      },
      annotations: { 'volumes.kubernetes.io/controller-managed-attach-detach': 'true', ...marks.annotations },
    },
    spec: {
      taints: [
        ...taintsOf({ roles: spec.roles ?? [], node: { taints: spec.node?.taints } }),
        // The cloud controller then gives it its provider ID, its zone and its addresses again.
        ...(footprint.cluster?.spec.cloudProvider ? [UNINITIALIZED] : []),
      ],
    },
    // The fence takes a kubelet that reports another hardware ID than its Node's for a stranger.
    status: { nodeInfo: { systemUUID: footprint.systemUuid } },
  };
  Object.assign(draft.metadata.labels, { ...moreLabels?.(draft as unknown as Node), ...spec.node?.labels });
  return api.call<Node>('POST', '/api/v1/nodes', { body: draft });
}

const UNINITIALIZED = {
  key: 'node.cloudprovider.kubernetes.io/uninitialized',
  value: 'true',
  effect: 'NoSchedule',
};
