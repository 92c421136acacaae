// Cordons a Node, and keeps on it the little that a drain has to remember between two calls.
import type { KubeApi } from './api';
import { nodePath } from './cluster-client';
import { patchCurrent } from './node-patch';
import type { Node, Pod } from './objects';
import { controllerOf } from './pods';

const RECORD = 'tenure/drain';

/** Any value but one that means false excludes the Node, so the value can say whose label it is. */
const EXCLUDED = 'node.kubernetes.io/exclude-from-external-load-balancers';
const BY_TENURE = 'tenure';

/** A patch that takes the annotations of drains off a Node. Earlier releases have left the second on some. */
export const WITHOUT_DRAIN_RECORD = { [RECORD]: null, 'tenure/drain-pods-until': null };

interface DrainRecord {
  /** The drain that has written it. No other believes it. */
  drain: string;
  /** For each controller's UID, the UIDs of the pods that the drain has found first. */
  pods: Record<string, string[]>;
}

/** The labels that take a Node out of its load balancers. A Node that has the label from somebody else keeps that one. */
export const leavingLoadBalancers = ({ metadata }: Node): Record<string, string> =>
  metadata.labels?.[EXCLUDED] === undefined ? { [EXCLUDED]: BY_TENURE } : {};

/** A patch of the labels that undoes that. */
export const rejoiningLoadBalancers = (node: Node): Record<string, null> =>
  isExcludedByTenure(node) ? { [EXCLUDED]: null } : {};

export const isExcludedByTenure = ({ metadata }: Node): boolean => metadata.labels?.[EXCLUDED] === BY_TENURE;

/** Also takes the Node out of its load balancers. Returns the Node as it is afterwards. */
export function cordon(api: KubeApi, node: Node): Promise<Node> {
  return patchCurrent(api, node, (current) => {
    const labels = leavingLoadBalancers(current);
    if (!current.spec?.unschedulable) {
      return { metadata: { labels, annotations: WITHOUT_DRAIN_RECORD }, spec: { unschedulable: true } };
    }
    return EXCLUDED in labels ? { metadata: { labels } } : undefined;
  });
}

export async function uncordon(api: KubeApi, node: Node): Promise<void> {
  await patchCurrent(api, node, (current) => ({
    metadata: { labels: rejoiningLoadBalancers(current), annotations: WITHOUT_DRAIN_RECORD },
    spec: { unschedulable: null },
  }));
}

/** After an uncordon with kubectl, which knows nothing of the label. */
export async function rejoinLoadBalancers(api: KubeApi, node: Node): Promise<void> {
  await patchCurrent(api, node, (current) =>
    isExcludedByTenure(current) && !current.spec?.unschedulable
      ? { metadata: { labels: rejoiningLoadBalancers(current) } }
      : undefined,
  );
}

export function drainRecordOf({ metadata }: Node): DrainRecord | undefined {
  try {
    const record = JSON.parse(metadata.annotations![RECORD]!) as DrainRecord;
    return Object.values(record.pods).every(Array.isArray) ? record : undefined;
  } catch {
    // The Node has no such annotation, or someone has damaged it. Every pod is then evicted.
    return undefined;
  }
}

/** Whether a controller has put the pod on the cordoned Node in the place of one that the drain has evicted. */
export function hasComeBack(pod: Pod, record: DrainRecord | undefined): boolean {
  const first = record?.pods[controllerOf(pod)?.uid ?? ''];
  return first !== undefined && !first.includes(pod.metadata.uid);
}

/** Notes the pods of the controllers that this drain has not met yet. Returns all that it has noted. */
export async function recordPods(api: KubeApi, node: Node, drain: string, pods: Pod[]): Promise<DrainRecord> {
  const stored = drainRecordOf(node);
  const known = stored?.drain === drain ? stored.pods : {};
  const record = { drain, pods: { ...known } };
  for (const pod of pods) {
    const controller = controllerOf(pod)?.uid;
    if (controller && !known[controller]) (record.pods[controller] ??= []).push(pod.metadata.uid);
  }
  if (Object.keys(record.pods).length > Object.keys(known).length) {
    const annotations = { [RECORD]: JSON.stringify(record) };
    await api.patch(node, nodePath(node.metadata.name), { metadata: { annotations } });
  }
  return record;
}
