import pLimit from 'p-limit';
import { type DrainRule, ruleFor } from '../model/drain-rules';
import type { MachineRef } from '../model/machine-ref';
import { withFullStop } from '../model/text';
import { blockedBy, done, type PollResult } from '../model/wait';
import { hasStatus } from './api';
import type { ClusterClient } from './cluster-client';
import { isStranded, NOT_READY_GRACE_MS, podsOn } from './drain';
import { isNodeOf } from './identity';
import { isUnreachable, keyOf, type KubeObject, type Node, type Pod } from './objects';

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
  /** The order whose pods are being evicted. */
  private order?: number;

  constructor(
    private readonly client: ClusterClient,
    private readonly ref: MachineRef,
    pods: string[],
    /** Returns the cluster's current rules, so that a change reaches a drain that is under way. */
    private readonly rules: () => Promise<DrainRule[]>,
  ) {
    this.toEvict = new Set(pods);
  }

  async poll(): Promise<PollResult> {
    const { client, ref } = this;
    const [nodes, pods, budgets, rules] = await Promise.all([
      client.nodes.next(),
      client.pods.next(),
      client.budgets.next(),
      this.rules(),
    ]);
    const cached = nodes.get(ref.name);
    const node = isNodeOf(cached, ref) ? cached : await client.nodeOf(ref);
    if (!node) return done(null);

    const pending = (all: Iterable<Pod>): Pod[] =>
      [...all].filter(
        (pod) => this.toEvict.has(pod.metadata.uid) && holdsUpDrain(pod, node, ruleFor(rules, pod.metadata)),
      );
    const orderOf = (pod: Pod): number => ruleFor(rules, pod.metadata).order;
    const lowestOf = (some: Pod[]): number => Math.min(...some.map(orderOf));
    let all = pending(pods.values());
    // The informer may not have a pod yet, so the end of the drain, or of an order, is confirmed by a direct read.
    if (all.length === 0 || (rules.length > 0 && lowestOf(all) !== this.order)) {
      all = pending(await podsOn(await client.api(), ref.name));
    }
    if (all.length === 0) return done(null);
    this.order = lowestOf(all);
    const left = all.filter((pod) => orderOf(pod) === this.order);
    const isAwaited = (pod: Pod): boolean => ruleFor(rules, pod.metadata).behavior === 'wait';

    // A call that was cancelled can run on for a while, and must not evict from a Node that is back in service.
    if (ref.inMaintenance && !ref.deletion && !node.spec?.unschedulable) {
      return blockedBy(
        'The Node is not cordoned. Cordon it again, or end the maintenance with tenure uncordon.',
      );
    }
    left.sort((one, other) => keyOf(one).localeCompare(keyOf(other)));
    const refusals = await Promise.all(
      left.map(async (pod) => (isAwaited(pod) ? undefined : this.evictIfWorthTrying(pod, budgets))),
    );
    const blocked = refusals.findIndex(Boolean);
    const more = all.length > 1 ? ` ${all.length - 1} more are left.` : '';
    return blockedBy(
      blocked >= 0
        ? `Waiting to evict the pod ${keyOf(left[blocked]!)}: ${refusals[blocked]}${more}`
        : `Waiting for the pod ${keyOf(left[0]!)} to end${isAwaited(left[0]!) ? ' by itself, as a drain rule says' : ''}.${whyOverdue(left[0]!)}${more}`,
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

function holdsUpDrain(pod: Pod, node: Node, { behavior }: DrainRule): boolean {
  if (behavior === 'skip' || isStranded(pod, node)) return false;
  // Nothing reports the end of a pod on a Node that is unreachable.
  return (
    behavior === 'evict' ||
    !(isUnreachable(node) || ['Succeeded', 'Failed'].includes(pod.status?.phase ?? ''))
  );
}

/** On a Ready Node, a pod that outlasts its grace period needs a person to look at it. Returns advice for that case. */
function whyOverdue({ metadata: { deletionTimestamp, finalizers } }: Pod): string {
  if (!(Date.now() > Date.parse(deletionTimestamp ?? '') + NOT_READY_GRACE_MS)) return '';
  const cause = finalizers?.length
    ? `look at what owns its finalizers ${finalizers.join(', ')}`
    : "read its kubelet's log";
  return ` Its grace period is over: ${cause}, or force the delete.`;
}
