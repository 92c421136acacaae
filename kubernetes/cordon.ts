// Cordons a Node, and keeps on it the little that a drain has to remember between two calls.
import type { KubeApi } from './api';
import { nodePath } from './cluster-client';
import type { Node, Pod } from './objects';
import { controllerOf } from './pods';

const RECORD = 'tenure/drain';

/** A patch that takes the annotations of drains off a Node. Earlier releases have left the second on some. */
export const WITHOUT_DRAIN_RECORD = { [RECORD]: null, 'tenure/drain-pods-until': null };

interface DrainRecord {
  /** The drain that has written it. No other believes it. */
  drain: string;
  /** For each controller's UID, the UIDs of the pods that the drain has found first. */
  pods: Record<string, string[]>;
}

/** Returns the Node as it is afterwards. */
export async function cordon(api: KubeApi, node: Node): Promise<Node> {
  if (node.spec?.unschedulable) return node;
  const change = { metadata: { annotations: WITHOUT_DRAIN_RECORD }, spec: { unschedulable: true } };
  return api.patch(node, nodePath(node.metadata.name), change);
}

export async function uncordon(api: KubeApi, node: Node): Promise<void> {
  const change = { metadata: { annotations: WITHOUT_DRAIN_RECORD }, spec: { unschedulable: null } };
  await api.patch(node, nodePath(node.metadata.name), change);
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
