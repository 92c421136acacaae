import { unmarkNode } from '../../kubernetes/adoption/node';
import { machineUidOf } from '../../kubernetes/identity';
import { hasComeUp } from '../../model/machine/record';
import type { MachineRef } from '../../model/machine/ref';
import {
  done,
  inProgress,
  type PollOptions,
  type PollResult,
  type WaitReason,
} from '../../model/machine/wait';
import type { DiscoveredInstance } from '../../providers/interface';
import { isInert } from '../../providers/runtime/states';
import { callingWorkflow } from '../runtime/context';
import { pollUntil } from '../runtime/poll';
import type { Services } from '../services';

export interface ReleaseActivities {
  releaseNode(ref: MachineRef): Promise<void>;
  /**
   * Takes the machine's tags off its instances, and waits until the platform shows that. `id` is an adoption's. The
   * result is `gone` if the machine's instance never ran, and so has been removed.
   */
  releaseInstance(
    ref: MachineRef,
    id: string | undefined,
    poll: PollOptions,
  ): Promise<PollResult<'gone' | null>>;
}

const POLL_MS = 600;

export const hasTagsOf = ({ uid }: MachineRef, { owner }: DiscoveredInstance): boolean =>
  owner?.isOurs === true && owner.uid === uid;

/** An orphan had its marks before its adoption began, and nothing would find it or its Node without them. */
const leavesOrphan = ({ wasOrphan, adopted }: MachineRef): boolean => Boolean(wasOrphan) && !adopted;

export function releaseActivities({ providers, clusters, guard, store }: Services): ReleaseActivities {
  /** An instance that has never started is of no use without its machine, and nothing would find it without its tags. */
  async function removeIfUnstarted(ref: MachineRef, id: string): Promise<WaitReason | undefined> {
    const instance = await providers.get(ref.provider).driver.get(ref.uid, id);
    if (!instance || !(isInert(instance) || instance.state === 'terminating')) return undefined;
    const request = {
      ref: { ...ref, keep: undefined },
      by: ref.deletion?.by ?? callingWorkflow(),
      reason: 'Its machine was let go before it had started, so there is nothing to keep.',
      options: async () => ({}),
    };
    return (
      (isInert(instance) ? await guard.destroy(instance, request) : undefined) ??
      inProgress(`Waiting for instance ${id}, which never ran, to be gone.`)
    );
  }

  return {
    async releaseNode(ref) {
      if (leavesOrphan(ref)) return;
      const client = clusters.of(ref);
      const node = await client.nodeOf(ref);
      // The marks of another machine stay, also on this machine's own Node.
      if (node && machineUidOf(node) === ref.uid) {
        await unmarkNode(await client.api(), node, ref.cluster!.spec);
      }
    },

    async releaseInstance(ref, adopted, poll) {
      if (leavesOrphan(ref)) return done(null);
      const hasRun = adopted !== undefined || hasComeUp(ref);
      const removed = new Set<string>();
      let polls = 0;
      return pollUntil<'gone' | null>(
        poll,
        async () => {
          const provider = await providers.getOrPause(ref.provider);
          const { driver } = provider;
          // The list shows an instance whose ID never reached the history, and sets the pace.
          const listed = (await provider.inventory.next(polls++ && POLL_MS)).get(ref.uid) ?? [];
          if (!driver.release) {
            if (adopted) return done(null);
            throw new Error(`The provider ${ref.provider} cannot let go of an instance.`);
          }
          await provider.assertSameAccount(ref);
          const ids = [adopted, ref.instance?.id, ...removed, ...listed.map(({ id }) => id)].filter(
            (id) => id !== undefined,
          );
          for (const id of new Set(ids)) {
            const waitReason = hasRun ? undefined : await removeIfUnstarted(ref, id);
            if (waitReason) {
              removed.add(id);
              return waitReason;
            }
            await driver.release(ref.uid, id);
            const [found] = await driver.discover!(id);
            if (found && hasTagsOf(ref, found) && found.state !== 'leftoverDisk') {
              return inProgress(`Waiting for the machine's tags to be off the instance ${id}.`);
            }
          }
          return done(removed.size > 0 && ids.every((id) => removed.has(id)) ? 'gone' : null);
        },
        store.clock,
      );
    },
  };
}
