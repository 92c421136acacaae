import { cordon } from '../../kubernetes/cordon';
import { Drain } from '../../kubernetes/drain';
import { isReady } from '../../kubernetes/objects';
import { evictablePods } from '../../kubernetes/pods';
import { VolumeDetachment } from '../../kubernetes/volumes';
import type { MachineRef } from '../../model/machine/ref';
import type { PollOptions, PollResult } from '../../model/machine/wait';
import type { Dependencies } from '../dependencies';
import { pollUntil } from '../runtime/poll';
import { drainOptions } from './drain-options';
import { markPoolNodes } from './pool-nodes';

export interface DrainActivities {
  /** Whether the machine has a Node that is Ready, or has pods. */
  lookForNode(ref: MachineRef): Promise<boolean>;
  cordonNode(ref: MachineRef): Promise<void>;
  /** Returns the UIDs of the pods that hold the drain up. */
  listPodsToEvict(ref: MachineRef): Promise<string[]>;
  /** Evicts every pod that has to leave, and not only those that were listed. */
  evictPods(ref: MachineRef, listed: string[], poll: PollOptions): Promise<PollResult>;
  waitForVolumes(ref: MachineRef, poll: PollOptions): Promise<PollResult>;
}

export function drainActivities({ clusters, store }: Dependencies): DrainActivities {
  return {
    async lookForNode(ref) {
      const client = clusters.of(ref);
      const node = await client.nodeOf(ref);
      if (!node) return false;
      return isReady(node) || (await evictablePods(await client.api(), node.metadata.name)).length > 0;
    },

    async cordonNode(ref) {
      const client = clusters.of(ref);
      const node = await client.nodeOf(ref);
      if (!node) return;
      await cordon(await client.api(), node);
      // The cluster's watcher taints outdated Nodes too, but it may not have got there before the first eviction.
      const pool = ref.isRolled && (await store.pools.read(ref.owner!.name));
      if (pool) {
        const [nodes, fleet] = await Promise.all([client.nodes.next(), store.fleet.view()]);
        const machines = fleet.partly({ cluster: ref.clusterName }).readable;
        await markPoolNodes(client, nodes, machines, [pool], store.clock.now()).catch(() => {});
      }
    },

    async listPodsToEvict(ref) {
      const survey = await new Drain(clusters.of(ref), ref, drainOptions(store, ref)).survey();
      // A drain that cannot tell is held up by the Node itself.
      if (survey && 'kind' in survey) return [ref.uid];
      return [...(survey?.leaving ?? []), ...(survey?.back ?? [])].map(({ metadata }) => metadata.uid);
    },

    evictPods(ref, _listed, poll) {
      const drain = new Drain(clusters.of(ref), ref, drainOptions(store, ref));
      return pollUntil(poll, () => drain.poll(), store.clock);
    },

    waitForVolumes(ref, poll) {
      const detachment = new VolumeDetachment(clusters.of(ref), ref);
      return pollUntil(poll, () => detachment.poll(), store.clock);
    },
  };
}
