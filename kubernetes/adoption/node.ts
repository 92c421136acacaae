// Reads a Node that Tenure has not created, and puts Tenure's marks on it or takes them off.
import type { ClusterSpec } from '../../model/cluster/schema';
import { type Role, UID_ANNOTATION, UID_LABEL } from '../../model/machine/roles';
import type { NodeSettings } from '../../model/machine/settings';
import type { KubeApi } from '../api';
import { nodePath } from '../cluster-client';
import { rejoiningLoadBalancers, WITHOUT_DRAIN_RECORD } from '../cordon';
import { marksOf } from '../identity';
import { APPLIED, applySettings, evictingTaints, setOutdated } from '../node-settings';
import type { Node } from '../objects';
import { REBOOT_NOTE } from '../reboot-note';

export function rolesOf({ metadata: { labels = {} } }: Node, { distribution }: ClusterSpec): Role[] {
  const has = (role: string): boolean => `node-role.kubernetes.io/${role}` in labels;
  const server: Role[] = [];
  if (has('control-plane') || has('master')) server.push('control-plane');
  if (has('etcd') && distribution !== 'kubeadm') server.push('etcd');
  return server.length === 0 || has('worker') ? ['worker', ...server] : server;
}

/** The labels and annotations by which other machine controllers claim a Node. Taking one off moves no pod. */
const CONTROLLERS: Record<string, string> = {
  'cluster.x-k8s.io/machine': 'Cluster API, or Rancher through it,',
  'machine.openshift.io/machine': "OpenShift's machine API",
  'rke.cattle.io/machine': 'Rancher',
  'karpenter.sh/registered': 'Karpenter',
};

export function controllerWarnings({ metadata: { name, labels = {}, annotations } }: Node): string[] {
  return Object.entries(CONTROLLERS)
    .filter(([key]) => key in { ...labels, ...annotations })
    .map(
      ([key, controller]) =>
        `${controller} may still manage the Node ${name}, and could destroy its instance. Stop that controller without deleting its objects, and then run: kubectl ${key in labels ? 'label' : 'annotate'} node ${name} ${key}-`,
    );
}

/** An adoption evicts nothing, so a NoExecute taint that the Node does not have counts as one that has been lifted. */
export async function markNode(
  api: KubeApi,
  node: Node,
  uid: string,
  wanted: NodeSettings | undefined,
): Promise<void> {
  await applySettings(api, node, {
    wanted,
    initial: { taints: evictingTaints(wanted) },
    marks: marksOf(uid),
  });
}

/**
 * The Node keeps the labels and taints of its spec, and stays cordoned if it is. It is back in its load balancers, because
 * nobody would put it there after its uncordon.
 */
export async function unmarkNode(api: KubeApi, node: Node, { distribution }: ClusterSpec): Promise<void> {
  await setOutdated(api, node, false);
  // On RKE2 and k3s the label can come back, so an empty annotation says that the Node has no machine.
  const annotations = {
    [UID_ANNOTATION]: distribution === 'kubeadm' ? null : '',
    [APPLIED]: null,
    [REBOOT_NOTE]: null,
    ...WITHOUT_DRAIN_RECORD,
  };
  await api.patch(node, nodePath(node.metadata.name), {
    metadata: { labels: { [UID_LABEL]: null, ...rejoiningLoadBalancers(node) }, annotations },
  });
}
