// The activity of a worker node's step goes on to the calls of the steps after it, for as long as each is done at once.
// At the first that fails or has to wait it returns what it has, and that step then makes its call by itself.
import { activityInfo } from '@temporalio/activity';
import { isManaged } from '../../model/cluster/managed/state';
import type { MachineRef } from '../../model/machine/ref';
import type { PollOptions } from '../../model/machine/wait';
import { isMapping } from '../../model/manifests/difference';
import type { Store } from '../../store';
import { awaitsActivity } from '../../store/executions';
import type { Answer, SharedOutcome } from '../../workflows/messages/shared-calls';
import type { FoundingActivities } from '../clusters/founding';
import type { InstanceCreateActivities } from '../instances/create';
import type { InstanceDestroyActivities } from '../instances/destroy';
import type { DrainActivities } from '../nodes/drain';
import type { JoinActivities } from '../nodes/join';
import type { NodeRemovalActivities } from '../nodes/removal';
import { attemptSignal, callingWorkflow, withinLimit } from './context';

type StepActivities = InstanceCreateActivities &
  InstanceDestroyActivities &
  JoinActivities &
  DrainActivities &
  NodeRemovalActivities &
  Pick<FoundingActivities, 'waitForControlPlane'>;

/** A call that creates or starts something is an activity of its own, so that its undo knows to wait for it. */
type MayFollow = Exclude<keyof StepActivities, 'issueJoinToken' | 'createInstance' | 'startInstance'>;
type Call = { [Name in MayFollow]: [Name, ...Parameters<StepActivities[Name]>] }[MayFollow];
type Activity = (ref: MachineRef, ...args: unknown[]) => Promise<unknown>;

/** A wait that follows another call ends within a second, or is left to its own step. */
const BRIEFLY: PollOptions = { known: '', quietMs: 1_000, limitMs: 1_000 };
/** A call that takes longer is cancelled, and left to its own step. */
const LIMIT_MS = 3_000;
/**
 * A saga that runs out of time blames the step whose activity is running. So no call follows another unless the answer
 * can be back this long before then.
 */
const SPARE_MS = 2_000;

/**
 * Says from a call's result, and from the call that it has followed in its activity, which call the saga will make next.
 * The saga takes no answer to any other.
 */
const NEXT: {
  [Name in MayFollow]?: (
    ref: MachineRef,
    result: Awaited<ReturnType<StepActivities[Name]>>,
    before?: MayFollow,
  ) => Call | false | null | undefined;
} = {
  checkProvider: (ref, scope) => ['checkCluster', { ...ref, scope }, ref.clusterName!],
  checkCluster: (ref, cluster) =>
    cluster && !isManaged(cluster.spec) && ['waitForNodeName', { ...ref, cluster }, BRIEFLY],
  waitForControlPlane: (ref, polled) => polled.kind === 'done' && ['waitForNodeName', ref, BRIEFLY],

  waitForAddress: (ref, polled) =>
    polled.kind === 'done' && ['waitForNode', { ...ref, addresses: polled.result }, BRIEFLY],
  waitForNode: (ref, polled) =>
    polled.kind === 'done' && [
      'labelNode',
      { ...ref, systemUuid: polled.result.systemUuid },
      ref.sharing!.nodeLabels,
    ],
  labelNode: (ref) => ['revokeJoinToken', ref],

  cordonNode: (ref) => ['listPodsToEvict', ref],
  listPodsToEvict: (ref, pods) => pods.length === 0 && ['waitForVolumes', ref, BRIEFLY],

  destroyInstance: (ref) => ['waitUntilGone', ref, BRIEFLY],
  // A host in quarantine is fenced between the revocation and the delete of its Node. So only an activity that has itself
  // seen the instance gone goes that far.
  waitUntilGone: (ref, polled) =>
    polled.kind === 'done' && !polled.result && ref.cluster && ['revokeJoinToken', ref],
  revokeJoinToken: (ref, _, before) => before === 'waitUntilGone' && ['deleteNode', ref, BRIEFLY],
};

/** Lets each activity of the table go on to the calls that follow it, if its saga has asked for that. */
export function withSharedCalls<All extends StepActivities>(store: Store, activities: All): All {
  const { clock } = store;
  const byName = activities as unknown as Record<MayFollow, Activity>;

  async function make([name, ref, ...args]: Call): Promise<unknown> {
    // A wait goes on for a while after its saga has dropped it, and by then Tenure may have let go of the Node.
    if (name === 'labelNode') {
      const run = await store.openRun(callingWorkflow());
      if (!run || !awaitsActivity(run, activityInfo().activityType)) {
        throw new Error('It is no longer wanted.');
      }
    }
    return byName[name](ref, ...args);
  }

  const sharing =
    (first: MayFollow): Activity =>
    async (ref, ...args) => {
      const result = await byName[first](ref, ...args);
      if (!ref.sharing) return result;
      const following: Answer[] = [];
      const { timeoutAt = Infinity } = ref.sharing;
      const hasTime = (): boolean =>
        clock.now() + LIMIT_MS + SPARE_MS < timeoutAt && !attemptSignal()?.aborted;
      for (let call = callAfter(first, ref, result); call && hasTime();) {
        const [began, current] = [clock.now(), call];
        const [made] = await Promise.allSettled([withinLimit(LIMIT_MS, clock, () => make(current))]);
        if (made.status === 'rejected' || isStillWaiting(made.value)) break;
        const before = (following.at(-1)?.activity ?? first) as MayFollow;
        following.push({ activity: call[0], result: made.value, tookMs: Math.max(0, clock.now() - began) });
        call = callAfter(call[0], call[1], made.value, before);
      }
      return following.length > 0 ? ({ result, following } satisfies SharedOutcome) : result;
    };
  const shared = (Object.keys(NEXT) as MayFollow[]).map((name) => [name, sharing(name)] as const);
  return { ...activities, ...Object.fromEntries(shared) };
}

function callAfter(name: MayFollow, ref: MachineRef, result: unknown, before?: MayFollow): Call | undefined {
  return NEXT[name]?.(ref, result as never, before) || undefined;
}

const isStillWaiting = (result: unknown): boolean => isMapping(result) && 'waitingFor' in result;
