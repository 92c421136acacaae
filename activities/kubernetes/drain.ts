import pLimit from 'p-limit';
import { done, heldBy, type Sighting, type Vigil } from '../../model/sighting';
import type { Subject } from '../../model/subject';
import { withFullStop } from '../../model/text';
import { keepWatch } from '../vigil';
import { answered, type KubeApi } from './api';
import { type ClusterAccess, type Clusters, isNodeOf, nodePath } from './cluster-access';
import { isReady, isUnreachable, keyOf, type KubeObject, type Node, type Pod } from './objects';

export interface DrainActivities {
  /** Whether the machine has a Node that is Ready, or has pods. */
  lookForNode(subject: Subject): Promise<boolean>;
  cordonNode(subject: Subject): Promise<void>;
  /** Returns the pods' UIDs. */
  listPodsToEvict(subject: Subject): Promise<string[]>;
  evictPods(subject: Subject, pods: string[], vigil: Vigil): Promise<Sighting>;
}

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

/** On a Node whose drain has begun: when its newest pod at that moment was made, by the API server's clock. */
const CUTOFF = 'tenure/drain-pods-until';
/** A kubelet that is alive, on a Node that is not Ready, gets this long beyond a pod's grace period to end it. */
export const NOT_READY_PATIENCE_MS = 60_000;

async function cordon(api: KubeApi, node: Node): Promise<void> {
  if (node.spec?.unschedulable) return;
  const change = { metadata: { annotations: { [CUTOFF]: null } }, spec: { unschedulable: true } };
  await api.patch(node, nodePath(node.metadata.name), change);
}

async function evictablePods(api: KubeApi, node: Node): Promise<Pod[]> {
  const pods = await podsOn(api, node.metadata.name);
  const stays = await Promise.all(pods.map((pod) => staysOnNode(api, pod)));
  return pods.filter((_, index) => !stays[index]);
}

/** Whether an evicted pod will stay Terminating for ever, because nothing on its Node can finish it. */
function isStranded({ metadata: { deletionTimestamp } }: Pod, node: Node): boolean {
  // The timestamp is the end of its grace period.
  const isOverdue = Date.now() > Date.parse(deletionTimestamp ?? '') + NOT_READY_PATIENCE_MS;
  return deletionTimestamp !== undefined && (isUnreachable(node) || (isOverdue && !isReady(node)));
}

/**
 * Cordons the Node, and returns the UIDs of the pods that still have to leave it. A pod that tolerates the cordon comes
 * back after each eviction, so only those count that were there when the drain began. The Node itself remembers that.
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

export function drainActivities(clusters: Clusters): DrainActivities {
  return {
    async lookForNode(subject) {
      const access = clusters.of(subject);
      const node = await access.nodeOf(subject);
      return (
        node !== undefined && (isReady(node) || (await evictablePods(await access.api(), node)).length > 0)
      );
    },

    async cordonNode(subject) {
      const access = clusters.of(subject);
      const node = await access.nodeOf(subject);
      if (node) await cordon(await access.api(), node);
    },

    async listPodsToEvict(subject) {
      const access = clusters.of(subject);
      const node = await access.nodeOf(subject);
      return node ? beginDrain(await access.api(), node) : [];
    },

    evictPods(subject, pods, vigil) {
      const drain = new Drain(clusters.of(subject), subject, pods);
      return keepWatch(vigil, () => drain.look());
    },
  };
}

/** An eviction is tried again when its pod or a budget in its namespace changes, and otherwise only this rarely. */
const RETRY_ANYWAY_MS = 120_000;
const RETRY_AFTER_ERROR_MS = 2_000;

export class Drain {
  private readonly tries = new Map<
    string,
    { situation: string; retryAt: number; refusal: Promise<string | undefined> }
  >();
  private readonly limit = pLimit(8);
  private readonly doomed: Set<string>;

  constructor(
    private readonly access: ClusterAccess,
    private readonly subject: Subject,
    pods: string[],
  ) {
    this.doomed = new Set(pods);
  }

  async look(): Promise<Sighting> {
    const { access, subject } = this;
    const [nodes, pods, budgets] = await Promise.all([
      access.nodes.next(),
      access.pods.next(),
      access.budgets.next(),
    ]);
    const mirrored = nodes.get(subject.name);
    const node = isNodeOf(mirrored, subject) ? mirrored : await access.nodeOf(subject);
    if (!node) return done(null);

    const pending = (all: Iterable<Pod>): Pod[] =>
      [...all].filter((pod) => this.doomed.has(pod.metadata.uid) && !isStranded(pod, node));
    let left = pending(pods.values());
    if (left.length === 0) left = pending(await podsOn(await access.api(), subject.name));
    if (left.length === 0) return done(null);

    left.sort((one, other) => keyOf(one).localeCompare(keyOf(other)));
    const refusals = await Promise.all(left.map((pod) => this.evictIfWorthTrying(pod, budgets)));
    const blocked = refusals.findIndex(Boolean);
    const more = left.length > 1 ? ` ${left.length - 1} more are left.` : '';
    return heldBy(
      blocked >= 0
        ? `Waiting to evict the pod ${keyOf(left[blocked]!)}: ${refusals[blocked]}${more}`
        : `Waiting for the pod ${keyOf(left[0]!)} to end.${whyOverdue(left[0]!)}${more}`,
    );
  }

  /** Returns what keeps the pod from being evicted, if anything does. */
  private async evictIfWorthTrying(
    pod: Pod,
    budgets: ReadonlyMap<string, KubeObject>,
  ): Promise<string | undefined> {
    const { uid, namespace, resourceVersion, deletionTimestamp } = pod.metadata;
    if (deletionTimestamp) return undefined;
    const nearby = [...budgets.values()].filter(({ metadata }) => metadata.namespace === namespace);
    const situation = [resourceVersion, ...nearby.map(({ metadata }) => metadata.resourceVersion)].join();
    const last = this.tries.get(uid);
    if (last?.situation === situation && Date.now() < last.retryAt) return last.refusal;

    const attempt = {
      situation,
      retryAt: Date.now() + RETRY_ANYWAY_MS,
      refusal: this.limit(() => this.evict(pod)),
    };
    attempt.refusal.catch(() => (attempt.retryAt = Date.now() + RETRY_AFTER_ERROR_MS));
    this.tries.set(uid, attempt);
    return attempt.refusal;
  }

  private async evict({ metadata: { name, namespace, uid } }: Pod): Promise<string | undefined> {
    const body = {
      apiVersion: 'policy/v1',
      kind: 'Eviction',
      metadata: { name, namespace },
      deleteOptions: { preconditions: { uid } },
    };
    try {
      await (
        await this.access.api()
      ).call('POST', `/api/v1/namespaces/${namespace}/pods/${name}/eviction`, { body });
      return undefined;
    } catch (error) {
      if (!answered(error, 403, 404, 409, 429, 500)) throw error;
      const cause = (reason: string): { message?: string } | undefined =>
        error.status.details?.causes?.find((each) => each.reason === reason);
      // Gone, replaced, or about to go with its namespace.
      if (
        error.code === 404 ||
        (error.code === 409 && /precondition/i.test(error.message)) ||
        cause('NamespaceTerminating')
      ) {
        return undefined;
      }
      const budget =
        cause('DisruptionBudget')?.message ??
        (/disruption ?budget/i.test(error.message) && error.code !== 409 ? error.status.message : undefined);
      if (!budget) throw error;
      return withFullStop(budget);
    }
  }
}

/** On a Ready Node, a pod that outlasts its grace period needs a person. */
function whyOverdue({ metadata: { deletionTimestamp, finalizers } }: Pod): string {
  if (!(Date.now() > Date.parse(deletionTimestamp ?? '') + NOT_READY_PATIENCE_MS)) return '';
  const cause = finalizers?.length
    ? `look at what owns its finalizers ${finalizers.join(', ')}`
    : "read its kubelet's log";
  return ` Its grace period is over: ${cause}, or force the delete.`;
}
