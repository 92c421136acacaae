import { beginDrain, cordon, evictablePods } from '../../kubernetes/drain';
import { Drain } from '../../kubernetes/eviction';
import { isReady } from '../../kubernetes/objects';
import { VolumeDetachment } from '../../kubernetes/volumes';
import type { MachineRef } from '../../model/machine-ref';
import type { PollOptions, PollResult } from '../../model/wait';
import type { Dependencies } from '../dependencies';
import { pollUntil } from '../runtime/poll';
import { drainRulesOf } from './drain-rules';
import { markPoolNodes } from './pool-nodes';

export interface DrainActivities {
  /** Whether the machine has a Node that is Ready, or has pods. */
  lookForNode(ref: MachineRef): Promise<boolean>;
  cordonNode(ref: MachineRef): Promise<void>;
  /** Returns the UIDs of the pods to evict. */
  listPodsToEvict(ref: MachineRef): Promise<string[]>;
  evictPods(ref: MachineRef, pods: string[], poll: PollOptions): Promise<PollResult>;
  waitForVolumes(ref: MachineRef, poll: PollOptions): Promise<PollResult>;
}

export function drainActivities({ clusters, store }: Dependencies): DrainActivities {
  return {
    async lookForNode(ref) {
      const client = clusters.of(ref);
      const node = await client.nodeOf(ref);
      return (
        node !== undefined && (isReady(node) || (await evictablePods(await client.api(), node)).length > 0)
      );
    },

    async cordonNode(ref) {
      const client = clusters.of(ref);
      const node = await client.nodeOf(ref);
      if (!node) return;
      await cordon(await client.api(), node);
      // The cluster's watcher taints outdated Nodes too, but it may not have got there before the first eviction.
      const pool = ref.isRolled && (await store.pools.read(ref.owner!.name));
      if (pool) {
        const [nodes, machines] = await Promise.all([
          client.nodes.next(),
          store.fleet.machines({ cluster: ref.clusterName }),
        ]);
        await markPoolNodes(client, nodes, machines, [pool]).catch(() => {});
      }
    },

    async listPodsToEvict(ref) {
      const client = clusters.of(ref);
      const node = await client.nodeOf(ref);
      return node ? beginDrain(await client.api(), node) : [];
    },

    evictPods(ref, pods, poll) {
      const drain = new Drain(clusters.of(ref), ref, pods, drainRulesOf(store, ref));
      return pollUntil(poll, () => drain.poll());
    },

    waitForVolumes(ref, poll) {
      const detachment = new VolumeDetachment(clusters.of(ref), ref);
      return pollUntil(poll, () => detachment.poll());
    },
  };
}
