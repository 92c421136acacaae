import pLimit from 'p-limit';
import { done, heldBy, type Sighting, type Vigil } from '../../model/sighting';
import type { Subject } from '../../model/subject';
import { withFullStop } from '../../model/text';
import { keepWatch } from '../vigil';
import { answered, type KubeApi } from './api';
import { type ClusterAccess, type Clusters, isNodeOf, nodePath } from './cluster-access';
import { isUnreachable, keyOf, type KubeObject, type Pod } from './objects';

export interface DrainActivities {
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

export function drainActivities(clusters: Clusters): DrainActivities {
  return {
    async cordonNode(subject) {
      const access = clusters.of(subject);
      const node = await access.nodeOf(subject);
      if (node) {
        await (await access.api()).patch(node, nodePath(subject.name), { spec: { unschedulable: true } });
      }
    },

    async listPodsToEvict(subject) {
      const access = clusters.of(subject);
      if (!(await access.nodeOf(subject))) return [];
      const api = await access.api();
      const pods = await podsOn(api, subject.name);
      const stays = await Promise.all(pods.map((pod) => staysOnNode(api, pod)));
      return pods.filter((_, index) => !stays[index]).map(({ metadata }) => metadata.uid);
    },

    evictPods(subject, pods, vigil) {
      const drain = new Drain(clusters.of(subject), subject, new Set(pods));
      return keepWatch(vigil, () => drain.look());
    },
  };
}

/** An eviction is tried again when its pod or a budget in its namespace changes, and otherwise only this rarely. */
const RETRY_ANYWAY_MS = 120_000;
const RETRY_AFTER_ERROR_MS = 2_000;

class Drain {
  private readonly tries = new Map<
    string,
    { situation: string; retryAt: number; refusal: Promise<string | undefined> }
  >();
  private readonly limit = pLimit(8);

  constructor(
    private readonly access: ClusterAccess,
    private readonly subject: Subject,
    private readonly doomed: Set<string>,
  ) {}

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

    // With no kubelet to finish them, evicted pods would stay Terminating for ever.
    const pending = (all: Iterable<Pod>): Pod[] =>
      [...all].filter(
        ({ metadata }) =>
          this.doomed.has(metadata.uid) && !(metadata.deletionTimestamp && isUnreachable(node)),
      );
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
        : `Waiting for the pod ${keyOf(left[0]!)} to end.${more}`,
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
