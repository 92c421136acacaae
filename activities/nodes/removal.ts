import { fence } from '../../kubernetes/fence';
import { removeNodes } from '../../kubernetes/node-removal';
import type { Node } from '../../kubernetes/objects';
import type { MachineRef } from '../../model/machine/ref';
import { done, inProgress, type PollOptions, type PollResult } from '../../model/machine/wait';
import type { Dependencies } from '../dependencies';
import { pollUntil } from '../runtime/poll';

export interface NodeRemovalActivities {
  /** Returns why the cluster cannot take the fence, if it cannot. */
  fenceNode(ref: MachineRef): Promise<string | undefined>;
  deleteNode(ref: MachineRef, poll: PollOptions): Promise<PollResult>;
}

/** A successor can have both the name and the hardware of a machine that has ended. Its Node is then known only by its label. */
export async function apartFromSuccessor(
  { store }: Pick<Dependencies, 'store'>,
  ref: MachineRef,
): Promise<MachineRef> {
  const [holder] = await store.machines.holders(ref.name);
  const hasSuccessor = holder !== undefined && holder.metadata.uid !== ref.uid;
  return hasSuccessor ? { ...ref, systemUuid: undefined } : ref;
}

export async function removeOwnNodes(dependencies: Dependencies, ref: MachineRef): Promise<Node | undefined> {
  return removeNodes(dependencies.clusters.of(ref), await apartFromSuccessor(dependencies, ref));
}

export function nodeRemovalActivities(dependencies: Dependencies): NodeRemovalActivities {
  const { clusters } = dependencies;
  return {
    async fenceNode(ref) {
      const client = clusters.of(ref);
      const systemUuid = ref.systemUuid ?? (await client.nodeOf(ref))?.status?.nodeInfo?.systemUUID;
      return fence(await client.apiFor(ref), { ...ref, systemUuid });
    },

    deleteNode(ref, poll) {
      const client = clusters.of(ref);
      let leaving: Node | undefined;
      return pollUntil(
        poll,
        async () => {
          // After the first poll, the informer shows whether the Node is still waiting for its finalizers.
          const cached = leaving && (await client.nodes.next(1_000)).get(leaving.metadata.name);
          const isStill = cached?.metadata.deletionTimestamp && cached.metadata.uid === leaving!.metadata.uid;
          leaving = isStill ? cached : await removeOwnNodes(dependencies, ref);
          if (!leaving) return done(null);
          const { name, finalizers = [] } = leaving.metadata;
          return inProgress(
            `Waiting for the Node ${name} to go; it has the finalizers ${finalizers.join(', ')}.`,
          );
        },
        client.clock,
      );
    },
  };
}
