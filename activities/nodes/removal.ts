import type { ClusterClients } from '../../kubernetes/cluster-client';
import { fence } from '../../kubernetes/fence';
import { isNodeOf } from '../../kubernetes/identity';
import { removeNode } from '../../kubernetes/node-removal';
import type { MachineRef } from '../../model/machine-ref';
import { done, inProgress, type PollOptions, type PollResult } from '../../model/wait';
import { pollUntil } from '../runtime/poll';

export interface NodeRemovalActivities {
  /** Returns why the cluster cannot take the fence, if it cannot. */
  fenceNode(ref: MachineRef): Promise<string | undefined>;
  deleteNode(ref: MachineRef, poll: PollOptions): Promise<PollResult>;
}

export function nodeRemovalActivities(clusters: ClusterClients): NodeRemovalActivities {
  return {
    async fenceNode(ref) {
      const client = clusters.of(ref);
      const systemUuid = ref.systemUuid ?? (await client.nodeOf(ref))?.status?.nodeInfo?.systemUUID;
      return fence(await client.apiFor(ref), { ...ref, systemUuid });
    },

    deleteNode(ref, poll) {
      const client = clusters.of(ref);
      let polls = 0;
      return pollUntil(poll, async () => {
        // After the first poll, the informer shows whether the Node is still waiting for its finalizers.
        const cached = polls++ > 0 ? (await client.nodes.next(1_000)).get(ref.name) : undefined;
        const isLeaving = isNodeOf(cached, ref) && cached.metadata.deletionTimestamp;
        const node = isLeaving ? cached : await removeNode(client, ref);
        return isNodeOf(node, ref)
          ? inProgress(
              `Waiting for the Node ${ref.name} to go; it has the finalizers ${node.metadata.finalizers?.join(', ')}.`,
            )
          : done(null);
      });
    },
  };
}
