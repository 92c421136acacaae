import { isDeepStrictEqual } from 'node:util';
import { sleep } from '@temporalio/activity';
import type { ClusterSpec, ClusterStatus } from '../model/cluster';
import type { MachineRecord } from '../model/record';
import type { Store } from '../store';
import type { Dependencies } from '.';
import type { ClusterAccess } from './kubernetes/cluster-access';
import { healthIn, readHealth } from './kubernetes/health';
import type { Node } from './kubernetes/objects';
import { runsWithFailover, sentenceOf } from './runtime';

type Seen = Pick<ClusterStatus, 'state' | 'message' | 'machines'>;

export interface ClusterActivities {
  /** Tells the cluster's Running machines how their Nodes are, until its own status changes. */
  watchNodes(name: string, spec: ClusterSpec, known: Seen): Promise<Seen & { failoverMs?: number }>;
}

const POLL_MS = 500;
/** The machines are looked at when a Node changes, and otherwise this often. */
const ROUND_MS = 5_000;

export function clusterActivities({
  store,
  clusters,
  watcherFailoverMs: failoverMs,
}: Dependencies): ClusterActivities {
  return {
    async watchNodes(name, spec, { state, message, machines: count }) {
      const access = clusters.get(spec);
      let last = { gist: '', at: 0 };
      // The sleep is where a cancelled activity ends.
      for (; ; await sleep(1)) {
        const mirrored = access.nodes.next(POLL_MS);
        const gist = await mirrored.then(gistOf, sentenceOf);
        if (gist === last.gist && Date.now() - last.at < ROUND_MS) continue;
        last = { gist, at: Date.now() };

        const machines = await store.fleet.machines({ cluster: name });
        const trouble = await mirrored
          .then((nodes) => tellMachines(store, access, nodes, machines))
          .then(() => '', sentenceOf);
        const seen: Seen = {
          state: trouble ? 'Unreachable' : 'Ready',
          message: trouble,
          machines: machines.length,
        };
        if (!isDeepStrictEqual(seen, { state, message, machines: count }) || !runsWithFailover(failoverMs)) {
          return { ...seen, failoverMs };
        }
      }
    },
  };
}

/** Changes when a Node comes or goes, or one of its conditions flips. */
function gistOf(nodes: ReadonlyMap<string, Node>): string {
  return [...nodes.values()]
    .map(({ metadata, status }) => [metadata.uid, status?.conditions?.map((each) => each.status)])
    .join();
}

/** The mirror says whose health has changed. What they are told is read directly. */
async function tellMachines(
  store: Store,
  access: ClusterAccess,
  nodes: ReadonlyMap<string, Node>,
  machines: MachineRecord[],
): Promise<void> {
  const changed = machines.filter(
    ({ metadata, status }) =>
      status.phase === 'Running' && !isDeepStrictEqual(healthIn(nodes, metadata), status.node),
  );
  if (!changed[0]) return;
  const healths = await readHealth(
    access,
    changed[0].footprint,
    changed.map(({ metadata }) => metadata),
  );
  for (const [index, { metadata, status }] of changed.entries()) {
    if (!isDeepStrictEqual(healths[index], status.node)) {
      await store.machines.observe(metadata.name, { uid: metadata.uid, node: healths[index] });
    }
  }
}
