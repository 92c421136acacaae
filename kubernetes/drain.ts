// A drain is judged by the pods that are bound to the machine's Node now, and never by what an earlier drain has done.
import type { Clock } from '../io/clock';
import { type DrainRule, matchingRule, ruleFor } from '../model/cluster/drain-rules';
import type { MachineRef } from '../model/machine/ref';
import { blockedBy, done, type PollResult, type WaitReason } from '../model/machine/wait';
import type { ClusterClient } from './cluster-client';
import { cordon, hasComeBack, recordPods } from './cordon';
import { Evictions } from './eviction';
import { type HostFacts, kinshipOf } from './identity';
import { reclaim } from './node-settings';
import { isUnreachable, keyOf, type Node, type Pod } from './objects';
import { evictablePods, hasFinished, isStranded, isUnmanaged, NOT_READY_GRACE_MS } from './pods';

export interface DrainOptions {
  /** It is the same for all calls of one drain, and differs from that of every other drain. */
  id: string;
  /** Returns the cluster's current rules, so that a change reaches a drain that is under way. A Node without pods needs none. */
  rules(): Promise<DrainRule[]>;
  /** Whether a pod may be evicted although nothing would make it again. */
  evictsUnmanaged(): Promise<boolean>;
}

/** What a direct read has found on one Node. */
export interface Survey {
  /** It is missing if the Node has been deleted, which leaves its pods bound to its name. */
  node?: Node;
  /** The pods that have to leave. */
  leaving: Pod[];
  /** The pods that have come back in spite of the cordon, and would do so after each eviction. */
  back: Pod[];
}

export class Drain {
  private readonly evictions: Evictions;
  /** The last direct read, while it holds the drain up. */
  private last?: Survey;

  constructor(
    private readonly client: ClusterClient,
    private readonly ref: MachineRef & HostFacts,
    private readonly options: DrainOptions,
  ) {
    this.evictions = new Evictions(client.api, client.clock);
  }

  /** Takes the drain one step further. It is done only when a direct read shows no pod that has to leave. */
  async poll(): Promise<PollResult> {
    const survey = (await this.fromInformers()) ?? (await this.survey());
    this.last = undefined;
    if (!survey) return done(null);
    if ('kind' in survey) {
      await this.client.nodes.next();
      return survey;
    }
    this.last = survey;
    if (survey.leaving.length === 0) return this.evictOnceMore(survey.back);
    return this.evictLowestOrder(survey, await this.options.rules());
  }

  /** Cordons the machine's Nodes, and returns the first that has pods left. It returns a reason if it cannot tell. */
  async survey(): Promise<Survey | WaitReason | undefined> {
    const { client, ref } = this;
    const { own, namesake } = await client.nodesOf(ref);
    const api = await client.api();
    let rules: DrainRule[] = [];
    const podsOf = async (name: string, node?: Node): Promise<Pod[]> => {
      const pods = await evictablePods(api, name);
      if (pods.length > 0) rules = await this.options.rules();
      return pods.filter((pod) => holdsUpDrain(pod, node, rules, client.clock));
    };

    const surveys: Survey[] = [];
    for (const found of own) {
      // A call that was cancelled can run on for a while, and must not touch a Node that is back in service.
      if (this.isMaintenance && !found.spec?.unschedulable) return blockedBy(NOT_CORDONED);
      const node = await cordon(api, await reclaim(api, found, ref.uid));
      const pods = await podsOf(node.metadata.name, node);
      const record = await recordPods(api, node, this.options.id, pods);
      const isBack = (pod: Pod): boolean =>
        hasComeBack(pod, record) && ruleFor(rules, pod.metadata).behavior === 'evict';
      surveys.push({ node, leaving: pods.filter((pod) => !isBack(pod)), back: pods.filter(isBack) });
    }
    if (!namesake) {
      surveys.push({
        leaving: (await podsOf(ref.name)).filter((pod) => mayRunWithoutNode(pod, ref)),
        back: [],
      });
    } else if (kinshipOf(namesake, ref) === 'doubtful' && (await podsOf(ref.name, namesake)).length > 0) {
      return blockedBy(
        `The Node ${ref.name} has pods, and nothing shows whether it runs on this instance. If it does, label it tenure/uid=${ref.uid}.`,
      );
    }
    return surveys.find(({ leaving }) => leaving.length > 0) ?? surveys.find(({ back }) => back.length > 0);
  }

  private get isMaintenance(): boolean {
    return Boolean(this.ref.inMaintenance && !this.ref.deletion);
  }

  /** While the same pods hold the drain up, the informers set the pace, and the API server is not asked. */
  private async fromInformers(): Promise<Survey | undefined> {
    if (!this.last) return undefined;
    const rules = await this.options.rules();
    const { node: before, leaving, back } = this.last;
    const [nodes, pods] = await Promise.all([this.client.nodes.next(), this.client.pods.next()]);
    const node = nodes.get(before?.metadata.name ?? this.ref.name);
    if (node?.metadata.uid !== before?.metadata.uid || (node && !node.spec?.unschedulable)) return undefined;
    const still = (some: Pod[]): Pod[] =>
      some.flatMap((pod) => {
        const now = pods.get(keyOf(pod));
        return now?.metadata.uid === pod.metadata.uid && holdsUpDrain(now, node, rules, this.client.clock)
          ? [now]
          : [];
      });
    const left = still(leaving);
    // An informer may not have a pod yet, so the end of the drain, or of an order, is confirmed by a direct read.
    if (left.length > 0 && lowestOrder(left, rules) === lowestOrder(leaving, rules)) {
      return { node, leaving: left, back };
    }
    return undefined;
  }

  private async evictLowestOrder({ leaving }: Survey, rules: DrainRule[]): Promise<WaitReason> {
    const order = lowestOrder(leaving, rules);
    const due = leaving
      .filter((pod) => ruleFor(rules, pod.metadata).order === order)
      .sort((one, other) => keyOf(one).localeCompare(keyOf(other)));
    const isAwaited = (pod: Pod): boolean => ruleFor(rules, pod.metadata).behavior === 'wait';
    const wouldBeLost = (pod: Pod): boolean =>
      isUnmanaged(pod) && !pod.metadata.deletionTimestamp && !matchingRule(rules, pod.metadata);
    const sparesUnmanaged = due.some(wouldBeLost) && !(await this.options.evictsUnmanaged());
    const budgets = await this.client.budgets.next(0);
    const refusals = await Promise.all(
      due.map(async (pod) => {
        if (sparesUnmanaged && wouldBeLost(pod)) return UNMANAGED;
        return isAwaited(pod) ? undefined : this.evictions.request(pod, budgets);
      }),
    );
    const more = leaving.length > 1 ? ` ${leaving.length - 1} more are left.` : '';
    const first = due[0]!;
    const how = isAwaited(first) ? ' by itself, as a drain rule says' : '';
    return blockedBy(
      (firstRefusal(due, refusals) ??
        `Waiting for the pod ${keyOf(first)} to end${how}.${whyOverdue(first, this.client.clock)}`) + more,
    );
  }

  /**
   * Waiting for such pods to be gone would never end. They are evicted once more, so that their budgets count them, and
   * are not waited for. The dry run keeps that from being repeated for as long as one of them is refused.
   */
  private async evictOnceMore(back: Pod[]): Promise<PollResult> {
    const budgets = await this.client.budgets.next(0);
    const request = async (dryRun: boolean): Promise<string | undefined> =>
      firstRefusal(
        back,
        await Promise.all(back.map((pod) => this.evictions.request(pod, budgets, { dryRun }))),
      );
    const refusal = (await request(true)) ?? (await request(false));
    if (!refusal) return done(null);
    await this.client.nodes.next(1_000);
    return blockedBy(refusal);
  }
}

export const NOT_CORDONED = 'The Node has been uncordoned in Kubernetes, which ends this maintenance.';
const UNMANAGED =
  'It has no controller that would make it again. Move it yourself, or ask again with --force to delete it.';

function firstRefusal(pods: Pod[], refusals: (string | undefined)[]): string | undefined {
  const index = refusals.findIndex(Boolean);
  return index < 0 ? undefined : `Waiting to evict the pod ${keyOf(pods[index]!)}: ${refusals[index]}`;
}

const lowestOrder = (pods: Pod[], rules: DrainRule[]): number =>
  Math.min(...pods.map(({ metadata }) => ruleFor(rules, metadata).order));

/** Whether an evictable pod keeps its Node from counting as drained. */
export function holdsUpDrain(pod: Pod, node: Node | undefined, rules: DrainRule[], clock: Clock): boolean {
  const { behavior } = ruleFor(rules, pod.metadata);
  if (behavior === 'skip' || isStranded(pod, node, clock)) return false;
  // Nothing reports the end of a pod on a Node that is unreachable.
  return behavior === 'evict' || !((node && isUnreachable(node)) || hasFinished(pod));
}

/** A kubelet runs its pods on after its Node has been deleted. Those from before the instance were an earlier host's. */
function mayRunWithoutNode({ metadata, status }: Pod, { served, instance }: MachineRef): boolean {
  const isOld = !served && Date.parse(metadata.creationTimestamp) < (instance?.createdAt ?? 0);
  return status?.phase !== 'Pending' && !isOld;
}

/** On a Ready Node, a pod that outlasts its grace period needs a person to look at it. Returns advice for that case. */
function whyOverdue({ metadata: { deletionTimestamp, finalizers } }: Pod, clock: Clock): string {
  if (!(clock.now() > Date.parse(deletionTimestamp ?? '') + NOT_READY_GRACE_MS)) return '';
  const cause = finalizers?.length
    ? `look at what owns its finalizers ${finalizers.join(', ')}`
    : "read its kubelet's log";
  return ` Its grace period is over: ${cause}.`;
}
