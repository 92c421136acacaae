import { isDeepStrictEqual } from 'node:util';
import { sleep } from '@temporalio/activity';
import type { ClusterSpec, ClusterStatus } from '../model/cluster';
import type { MachineRecord } from '../model/record';
import type { Dependencies } from '.';
import type { ClusterAccess } from './kubernetes/cluster-access';
import { healthIn, readHealth } from './kubernetes/health';
import { sentenceOf } from './runtime';

type Seen = Pick<ClusterStatus, 'state' | 'message' | 'machines'>;

export interface ClusterActivities {
  /** Tells the cluster's Running machines how their Nodes are, until its own status changes. */
  watchNodes(name: string, spec: ClusterSpec, known: Seen): Promise<Seen>;
}

/** The list of machines is read when a Node changes, and otherwise this often. */
const MACHINES_MAX_AGE_MS = 5_000;

export function clusterActivities({ store, clusters }: Dependencies): ClusterActivities {
  async function tellMachines(access: ClusterAccess, machines: MachineRecord[]): Promise<void> {
    const nodes = await access.nodes.next(0);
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

  return {
    async watchNodes(name, spec, known) {
      const access = clusters.get(spec);
      let last = { gist: '', at: 0, machines: known.machines, trouble: '' };
      for (;;) {
        let trouble: string;
        try {
          const nodes = [...(await access.nodes.next(500)).values()];
          const gist = nodes
            .map(({ metadata, status }) =>
              [metadata.uid, status?.conditions?.map((each) => each.status)].join(),
            )
            .join();
          if (gist !== last.gist || Date.now() - last.at > MACHINES_MAX_AGE_MS) {
            const machines = await store.fleet.machines({ cluster: name });
            last = {
              gist,
              at: Date.now(),
              machines: machines.length,
              trouble: await tellMachines(access, machines).then(() => '', sentenceOf),
            };
          }
          trouble = last.trouble;
        } catch (error) {
          trouble = sentenceOf(error);
          last = { ...last, gist: '', machines: (await store.fleet.machines({ cluster: name })).length };
        }
        const seen: Seen = {
          state: trouble ? 'Unreachable' : 'Ready',
          message: trouble,
          machines: last.machines,
        };
        if (
          seen.state !== known.state ||
          seen.message !== known.message ||
          seen.machines !== known.machines
        ) {
          return seen;
        }
        await sleep(1);
      }
    },
  };
}
