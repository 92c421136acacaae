import type { KubeApi } from './api';
import { nodePath } from './cluster-client';
import { isReady, isUnreachable, type Node, type Pod } from './objects';

export async function podsOn(api: KubeApi, node: string): Promise<Pod[]> {
  return (await api.list<Pod>('/api/v1/pods', { query: { fieldSelector: `spec.nodeName=${node}` } })).items;
}

/** As for `kubectl drain`: mirror pods stay, and so do the unfinished pods of a DaemonSet that exists. */
async function staysOnNode(api: KubeApi, { metadata, status }: Pod): Promise<boolean> {
  if (metadata.annotations?.['kubernetes.io/config.mirror'] !== undefined) return true;
  const owner = metadata.ownerReferences?.find(({ controller }) => controller);
  if (owner?.kind !== 'DaemonSet' || status?.phase === 'Succeeded' || status?.phase === 'Failed') {
    return false;
  }
  return (
    (await api.find(`/apis/apps/v1/namespaces/${metadata.namespace}/daemonsets/${owner.name}`)) !== undefined
  );
}

/**
 * This annotation holds the creation time of the Node's newest pod at the start of its drain, by the API server's
 * clock.
 */
export const CUTOFF = 'tenure/drain-pods-until';
/** On a Node that is reachable but not Ready, the drain waits this long beyond a pod's grace period. */
export const NOT_READY_GRACE_MS = 60_000;

export async function cordon(api: KubeApi, node: Node): Promise<void> {
  if (node.spec?.unschedulable) return;
  const change = { metadata: { annotations: { [CUTOFF]: null } }, spec: { unschedulable: true } };
  await api.patch(node, nodePath(node.metadata.name), change);
}

export async function uncordon(api: KubeApi, node: Node): Promise<void> {
  const change = { metadata: { annotations: { [CUTOFF]: null } }, spec: { unschedulable: null } };
  await api.patch(node, nodePath(node.metadata.name), change);
}

export async function evictablePods(api: KubeApi, node: Node): Promise<Pod[]> {
  const pods = await podsOn(api, node.metadata.name);
  const stays = await Promise.all(pods.map((pod) => staysOnNode(api, pod)));
  return pods.filter((_, index) => !stays[index]);
}

/** Whether an evicted pod will stay Terminating for ever, because nothing on its Node can finish it. */
export function isStranded({ metadata: { deletionTimestamp } }: Pod, node: Node): boolean {
  // A pod's deletion timestamp is the end of its grace period.
  const isOverdue = Date.now() > Date.parse(deletionTimestamp ?? '') + NOT_READY_GRACE_MS;
  return deletionTimestamp !== undefined && (isUnreachable(node) || (isOverdue && !isReady(node)));
}

/**
 * Cordons the Node, and returns the UIDs of the pods that still have to leave it. A pod that tolerates the cordon comes
 * back after each eviction, so only the pods that existed when the drain began count. An annotation on the Node records
 * that time.
 */
export async function beginDrain(api: KubeApi, node: Node): Promise<string[]> {
  await cordon(api, node);
  const pods = await evictablePods(api, node);
  let cutoff = node.spec?.unschedulable ? node.metadata.annotations?.[CUTOFF] : undefined;
  if (!cutoff) {
    cutoff = [node, ...pods]
      .map(({ metadata }) => metadata.creationTimestamp)
      .sort()
      .at(-1)!;
    await api.patch(node, nodePath(node.metadata.name), { metadata: { annotations: { [CUTOFF]: cutoff } } });
  }
  return pods
    .filter((pod) => pod.metadata.creationTimestamp <= cutoff && !isStranded(pod, node))
    .map(({ metadata }) => metadata.uid);
}
