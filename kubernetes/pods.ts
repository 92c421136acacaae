// What a drain has to know about the pods of a Node.
import type { Clock } from '../io/clock';
import type { KubeApi } from './api';
import { isReady, isUnreachable, type Node, type Pod, type Taint } from './objects';

/** On a Node that is reachable but not Ready, the drain waits this long beyond a pod's grace period. */
export const NOT_READY_GRACE_MS = 60_000;

export async function podsOn(api: KubeApi, node: string): Promise<Pod[]> {
  return (await api.list<Pod>('/api/v1/pods', { query: { fieldSelector: `spec.nodeName=${node}` } })).items;
}

export const controllerOf = ({ metadata }: Pod): { kind: string; name: string; uid: string } | undefined =>
  metadata.ownerReferences?.find(({ controller }) => controller);

export const hasFinished = ({ status }: Pod): boolean =>
  ['Succeeded', 'Failed'].includes(status?.phase ?? '');

export const isMirror = ({ metadata }: Pod): boolean =>
  metadata.annotations?.['kubernetes.io/config.mirror'] !== undefined;

/** As for `kubectl drain`: mirror pods stay, and so do the unfinished pods of a DaemonSet that exists. */
async function staysOnNode(api: KubeApi, pod: Pod): Promise<boolean> {
  if (isMirror(pod)) return true;
  const owner = controllerOf(pod);
  if (owner?.kind !== 'DaemonSet' || hasFinished(pod)) return false;
  const path = `/apis/apps/v1/namespaces/${pod.metadata.namespace}/daemonsets/${owner.name}`;
  return (await api.find(path)) !== undefined;
}

export async function evictablePods(api: KubeApi, node: string): Promise<Pod[]> {
  const pods = await podsOn(api, node);
  const stays = await Promise.all(pods.map((pod) => staysOnNode(api, pod)));
  return pods.filter((_, index) => !stays[index]);
}

/** Whether nothing would make an evictable pod again. A DaemonSet's pod is evictable only if its DaemonSet is gone. */
export function isUnmanaged(pod: Pod): boolean {
  const kind = controllerOf(pod)?.kind;
  return !hasFinished(pod) && (kind === undefined || kind === 'DaemonSet');
}

/** Whether an evicted pod will stay Terminating for ever, because nothing on its host can finish it. */
export function isStranded(
  { metadata: { deletionTimestamp } }: Pod,
  node: Node | undefined,
  clock: Clock,
): boolean {
  if (!deletionTimestamp) return false;
  // A pod's deletion timestamp is the end of its grace period. A kubelet can outlive its Node, and gets that time too.
  const overdueMs = clock.now() - Date.parse(deletionTimestamp);
  return node ? isUnreachable(node) || (!isReady(node) && overdueMs > NOT_READY_GRACE_MS) : overdueMs > 0;
}

/** A toleration with a time limit only delays the pod's deletion, and does not count. */
export function tolerates({ spec }: Pod, taint: Taint): boolean {
  return (spec.tolerations ?? []).some(
    ({ key, operator, value = '', effect, tolerationSeconds }) =>
      tolerationSeconds === undefined &&
      (!effect || effect === taint.effect) &&
      (!key || key === taint.key) &&
      (operator === 'Exists' || value === (taint.value ?? '')),
  );
}

/** Those of these static pods, by their label `component`, that are not among a Node's ready pods. */
export function componentsNotReady(components: string[], pods: Pod[]): string[] {
  const ready = pods.filter(({ status }) =>
    status?.conditions?.some((condition) => condition.type === 'Ready' && condition.status === 'True'),
  );
  return components.filter(
    (component) => !ready.some(({ metadata }) => metadata.labels?.component === component),
  );
}
