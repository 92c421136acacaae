import { isDeepStrictEqual } from 'node:util';
import type { ClusterClient } from '../../kubernetes/cluster-client';
import { healthIn, readHealth } from '../../kubernetes/health';
import { identityOf } from '../../kubernetes/identity';
import type { Node } from '../../kubernetes/objects';
import { approvesServingCertificates } from '../../model/cluster/managed/state';
import type { ClusterSpec, ClusterStatus } from '../../model/cluster/schema';
import { hasRestoredSettings } from '../../model/installation/pause';
import { whyUnlisted } from '../../model/machine/unreadable';
import { sentenceOf } from '../../model/problem';
import type { MachineRecord } from '../../model/stored/machine';
import type { Store } from '../../store';
import { LOOP_PAUSE_MS } from '../../store/visibility';
import { markPoolNodes } from '../nodes/pool-nodes';
import { ServingCertificates } from '../nodes/serving-certificates';
import { syncNodes } from '../nodes/sync';
import { WaitingPools } from '../pools/windows';
import { runsWithFailover } from '../runtime/context';
import { sleep } from '../runtime/sleep';
import type { Services } from '../services';
import { ControlPlaneOwner } from './control-plane-owner';

type Seen = Pick<ClusterStatus, 'state' | 'message' | 'machines' | 'controlPlaneOwner'>;

export interface ClusterWatchActivities {
  /**
   * Signals the cluster's Running machines when their Nodes' health changes, and gives the Nodes their machines' edited
   * labels and taints, and their serving certificates. Returns when the Cluster's own status changes.
   */
  watchNodes(name: string, spec: ClusterSpec, known: Seen): Promise<Seen & { failoverMs?: number }>;
}

const POLL_MS = 500;
/** The machines are compared with their Nodes whenever a Node changes, and otherwise this often. */
const ROUND_MS = 5_000;
/** A round takes time for each machine, so a large cluster whose Nodes keep changing has fewer rounds. */
const REST = { eachMs: 6, longestMs: 2_000 };

export function clusterWatchActivities(services: Services): ClusterWatchActivities {
  const { store, clusters, providers, ownership, watcherFailoverMs: failoverMs } = services;
  /** By the cluster's name. They outlast an activity, which returns at each change of its cluster's status. */
  const approvers = new Map<string, ServingCertificates>();
  return {
    async watchNodes(name, spec, { state, message, machines: count, controlPlaneOwner }) {
      const client = clusters.get(spec);
      const owner = new ControlPlaneOwner(ownership, name, controlPlaneOwner, store.clock);
      const waitingPools = new WaitingPools(store, name, spec.windows);
      if (!approvesServingCertificates(spec)) approvers.delete(name);
      else if (!approvers.has(name)) approvers.set(name, new ServingCertificates(services, name));
      const approver = approvers.get(name);
      const began = store.clock.now();
      let last = { fingerprint: '', at: 0 };
      // `sleep` throws when the activity is cancelled, which ends the loop.
      for (; ; await sleep(1, store.clock)) {
        const cached = client.nodes.next(POLL_MS);
        const fingerprint = await cached.then(fingerprintOf, sentenceOf);
        if (fingerprint === last.fingerprint && store.clock.now() - last.at < ROUND_MS) continue;
        last = { fingerprint, at: store.clock.now() };

        const fleet = await store.fleet.view(LOOP_PAUSE_MS);
        const { readable: machines, unreadable } = fleet.partly({ cluster: name });
        let refusal = '';
        const error = await cached
          .then(async (nodes) => {
            approver?.look(client, spec, machines);
            await signalHealth(store, client, nodes, machines);
            const pause = await store.pause.current();
            const current = machines.filter((machine) => !hasRestoredSettings(pause, machine));
            const updates = await syncNodes({ store, providers, client, nodes }, current);
            if (machines.some((machine) => machine.owner)) {
              const pools = await store.pools.listSoon();
              await waitingPools.wakeIfMistaken(pools);
              await markPoolNodes(client, nodes, machines, pools, store.clock.now());
            }
            // A machine that cannot be read may be one of the control plane.
            if (unreadable.length === 0) await owner.update(nodes, machines);
            refusal = updates.find(Boolean) ?? '';
            // A pool's edit reaches its machines over some time, so more are likely to follow.
            if (updates.includes('')) last.at = 0;
          })
          .then(() => '', sentenceOf);
        const restMs = Math.min(REST.longestMs, REST.eachMs * machines.length);
        await sleep(restMs, store.clock);
        const seen: Seen = {
          state: error ? 'Unreachable' : 'Ready',
          message:
            error || refusal || (unreadable[0] ? whyUnlisted(unreadable[0]) : (approver?.problem ?? '')),
          machines: machines.length + unreadable.length,
          controlPlaneOwner: owner.current,
        };
        // While a pool grows, the count changes at every round. Each return costs a workflow task and a write.
        const isCountDue = store.clock.now() - began >= Math.min(ROUND_MS, 10 * restMs);
        const known = { state, message, machines: isCountDue ? count : seen.machines, controlPlaneOwner };
        if (!isDeepStrictEqual(seen, known) || !runsWithFailover(failoverMs)) return { ...seen, failoverMs };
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
    (machine) =>
      machine.status.phase === 'Running' &&
      !isDeepStrictEqual(healthIn(nodes, identityOf(machine)), machine.status.node),
  );
  if (!changed[0]) return;
  const healths = await readHealth(client, changed[0].footprint, changed.map(identityOf));
  for (const [index, { metadata, status }] of changed.entries()) {
    if (!isDeepStrictEqual(healths[index], status.node)) {
      await store.machines.observe(metadata.name, { uid: metadata.uid, node: healths[index] });
    }
  }
}
