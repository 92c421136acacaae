import pLimit from 'p-limit';
import type { MachineRef } from '../model/machine-ref';
import { withFullStop } from '../model/text';
import { blockedBy, done, type PollResult } from '../model/wait';
import { hasStatus } from './api';
import { type ClusterClient, isNodeOf } from './cluster-client';
import { isStranded, NOT_READY_GRACE_MS, podsOn } from './drain';
import { keyOf, type KubeObject, type Pod } from './objects';

/** An eviction is tried again when its pod or a budget in its namespace changes, and otherwise only this rarely. */
const RETRY_ANYWAY_MS = 120_000;

const RETRY_AFTER_ERROR_MS = 2_000;

export class Drain {
  private readonly tries = new Map<
    string,
    { situation: string; retryAt: number; refusal: Promise<string | undefined> }
  >();
  private readonly limit = pLimit(8);
  private readonly toEvict: Set<string>;

  constructor(
    private readonly client: ClusterClient,
    private readonly ref: MachineRef,
    pods: string[],
  ) {
    this.toEvict = new Set(pods);
  }

  async poll(): Promise<PollResult> {
    const { client, ref } = this;
    const [nodes, pods, budgets] = await Promise.all([
      client.nodes.next(),
      client.pods.next(),
      client.budgets.next(),
    ]);
    const cached = nodes.get(ref.name);
    const node = isNodeOf(cached, ref) ? cached : await client.nodeOf(ref);
    if (!node) return done(null);

    const pending = (all: Iterable<Pod>): Pod[] =>
      [...all].filter((pod) => this.toEvict.has(pod.metadata.uid) && !isStranded(pod, node));
    let left = pending(pods.values());
    if (left.length === 0) left = pending(await podsOn(await client.api(), ref.name));
    if (left.length === 0) return done(null);

    // A call that was cancelled can run on for a while, and must not evict from a Node that is back in service.
    if (ref.inMaintenance && !ref.deletion && !node.spec?.unschedulable) {
      return blockedBy(
        'The Node is not cordoned. Cordon it again, or end the maintenance with tenure uncordon.',
      );
    }
    left.sort((one, other) => keyOf(one).localeCompare(keyOf(other)));
    const refusals = await Promise.all(left.map((pod) => this.evictIfWorthTrying(pod, budgets)));
    const blocked = refusals.findIndex(Boolean);
    const more = left.length > 1 ? ` ${left.length - 1} more are left.` : '';
    return blockedBy(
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
        await this.client.api()
      ).call('POST', `/api/v1/namespaces/${namespace}/pods/${name}/eviction`, { body });
      return undefined;
    } catch (error) {
      if (!hasStatus(error, 403, 404, 409, 429, 500)) throw error;
      const cause = (reason: string): { message?: string } | undefined =>
        error.status.details?.causes?.find((each) => each.reason === reason);
      // The pod is gone, has been replaced, or is about to be deleted with its namespace.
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

/** On a Ready Node, a pod that outlasts its grace period needs a person to look at it. Returns advice for that case. */
function whyOverdue({ metadata: { deletionTimestamp, finalizers } }: Pod): string {
  if (!(Date.now() > Date.parse(deletionTimestamp ?? '') + NOT_READY_GRACE_MS)) return '';
  const cause = finalizers?.length
    ? `look at what owns its finalizers ${finalizers.join(', ')}`
    : "read its kubelet's log";
  return ` Its grace period is over: ${cause}, or force the delete.`;
}
