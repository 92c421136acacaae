import { isDeepStrictEqual } from 'node:util';
import { sleep } from '@temporalio/activity';
import pLimit from 'p-limit';
import { hasStatus, ignoringStatus } from '../../kubernetes/api';
import { type ClusterClient, isNodeOf } from '../../kubernetes/cluster-client';
import { healthIn, readHealth } from '../../kubernetes/health';
import { applySettings, hasSettings } from '../../kubernetes/node-settings';
import type { Node } from '../../kubernetes/objects';
import type { ClusterSpec, ClusterStatus } from '../../model/cluster';
import { sentenceOf } from '../../model/problem';
import type { MachineRecord } from '../../model/record';
import type { Store } from '../../store';
import type { Dependencies } from '../dependencies';
import { markPoolNodes } from '../nodes/pool-nodes';
import { runsWithFailover } from '../runtime/context';

type Seen = Pick<ClusterStatus, 'state' | 'message' | 'machines'>;

export interface ClusterWatchActivities {
  /**
   * Signals the cluster's Running machines when their Nodes' health changes, and gives the Nodes their machines' edited
   * labels and taints. Returns when the Cluster's own status changes.
   */
  watchNodes(name: string, spec: ClusterSpec, known: Seen): Promise<Seen & { failoverMs?: number }>;
}

const POLL_MS = 500;
/** The machines are compared with their Nodes whenever a Node changes, and otherwise this often. */
const ROUND_MS = 5_000;

export function clusterWatchActivities({
  store,
  clusters,
  watcherFailoverMs: failoverMs,
}: Dependencies): ClusterWatchActivities {
  return {
    async watchNodes(name, spec, { state, message, machines: count }) {
      const client = clusters.get(spec);
      let last = { fingerprint: '', at: 0 };
      // `sleep` throws when the activity is cancelled, which ends the loop.
      for (; ; await sleep(1)) {
        const cached = client.nodes.next(POLL_MS);
        const fingerprint = await cached.then(fingerprintOf, sentenceOf);
        if (fingerprint === last.fingerprint && Date.now() - last.at < ROUND_MS) continue;
        last = { fingerprint, at: Date.now() };

        const machines = await store.fleet.machines({ cluster: name });
        let refusal = '';
        const error = await cached
          .then(async (nodes) => {
            await signalHealth(store, client, nodes, machines);
            const updates = await updateNodes(client, nodes, machines);
            if (machines.some(({ owner }) => owner)) {
              await markPoolNodes(client, nodes, machines, await store.pools.list());
            }
            refusal = updates.find(Boolean) ?? '';
            // A pool's edit reaches its machines over some time, so more are likely to follow.
            if (updates.includes('')) last.at = 0;
          })
          .then(() => '', sentenceOf);
        const seen: Seen = {
          state: error ? 'Unreachable' : 'Ready',
          message: error || refusal,
          machines: machines.length,
        };
        if (!isDeepStrictEqual(seen, { state, message, machines: count }) || !runsWithFailover(failoverMs)) {
          return { ...seen, failoverMs };
        }
      }
    },
  };
}

/** Returns a text that changes when a Node is added or removed, or when one of its conditions changes. */
function fingerprintOf(nodes: ReadonlyMap<string, Node>): string {
  return [...nodes.values()]
    .map(({ metadata, spec, status }) => [
      metadata.uid,
      spec?.unschedulable,
      status?.conditions?.map((each) => each.status),
    ])
    .join();
}

/**
 * The informer shows whose health has changed. It can lag, so the health that is signalled comes from a direct read.
 */
async function signalHealth(
  store: Store,
  client: ClusterClient,
  nodes: ReadonlyMap<string, Node>,
  machines: MachineRecord[],
): Promise<void> {
  const changed = machines.filter(
    ({ metadata, status }) =>
      status.phase === 'Running' && !isDeepStrictEqual(healthIn(nodes, metadata), status.node),
  );
  if (!changed[0]) return;
  const healths = await readHealth(
    client,
    changed[0].footprint,
    changed.map(({ metadata }) => metadata),
  );
  for (const [index, { metadata, status }] of changed.entries()) {
    if (!isDeepStrictEqual(healths[index], status.node)) {
      await store.machines.observe(metadata.name, { uid: metadata.uid, node: healths[index] });
    }
  }
}

/** Returns a text for each Node that was out of date. It is empty unless the cluster has refused the change. */
function updateNodes(
  client: ClusterClient,
  nodes: ReadonlyMap<string, Node>,
  machines: MachineRecord[],
): Promise<string[]> {
  const outdated = machines.filter(({ metadata, spec, status, generation }) => {
    const node = nodes.get(metadata.name);
    return (
      generation && status.phase === 'Running' && isNodeOf(node, metadata) && !hasSettings(node, spec.node)
    );
  });
  const update = async ({ metadata: { name, uid }, spec, initialNode }: MachineRecord): Promise<string> => {
    const [node, change] = [nodes.get(name), { wanted: spec.node, initial: initialNode, roles: spec.roles }];
    try {
      // A Node that has changed since it was read is tried again in the next round.
      if (isNodeOf(node, { uid })) {
        await ignoringStatus([404, 409], applySettings(await client.api(), node, change));
      }
      return '';
    } catch (error) {
      if (!hasStatus(error, 400, 403, 422)) throw error;
      return `The Node ${name} cannot get its labels and taints. ${sentenceOf(error)}`;
    }
  };
  const limit = pLimit(8);
  return Promise.all(outdated.map((machine) => limit(() => update(machine))));
}
