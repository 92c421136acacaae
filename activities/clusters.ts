import { isDeepStrictEqual } from 'node:util';
import { sleep } from '@temporalio/activity';
import pLimit from 'p-limit';
import type { ClusterSpec, ClusterStatus } from '../model/cluster';
import { count, someOf } from '../model/owner';
import { type Deletion, escalated, escalates, type MachineRecord } from '../model/record';
import { isServer } from '../model/roles';
import type { Dependencies } from '.';
import type { ClusterAccess } from './kubernetes/cluster-access';
import { healthIn, readHealth } from './kubernetes/health';
import { callingWorkflow, sentenceOf } from './runtime';

type Seen = Pick<ClusterStatus, 'state' | 'message' | 'machines'>;

export interface Dismantling {
  deletion: Deletion;
  /** A new request has come, so teardowns that have failed get another try. */
  resume: boolean;
  known: string;
}

export interface ClusterActivities {
  /** Tells the cluster's Running machines how their Nodes are, until its own status changes. */
  watchNodes(name: string, spec: ClusterSpec, known: Seen): Promise<Seen>;
  /** Deletes what belongs to the cluster, until there is news. Null when nothing is left. */
  dismantleCluster(
    name: string,
    request: Dismantling,
  ): Promise<Pick<ClusterStatus, 'waitingFor' | 'machines'> | null>;
}

/** The list of machines is read when a Node changes, and otherwise this often. */
const MACHINES_MAX_AGE_MS = 5_000;
const DISMANTLE_POLL_MS = 250;
const DISMANTLE_QUIET_MS = 2_000;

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

    async dismantleCluster(name, { deletion: asked, resume, known }) {
      const deletion = { ...escalated(asked, { withCluster: true }), by: callingWorkflow() };
      const told = new Set<string>();
      const limit = pLimit(32);
      for (const began = Date.now(); ; await sleep(DISMANTLE_POLL_MS)) {
        // Pools first, so that they stop making machines.
        const pools = (await store.pools.list()).filter(({ spec }) => spec.template.cluster === name);
        for (const { metadata } of pools.filter((pool) => !pool.deletion?.withCluster)) {
          await store.pools.change(metadata.name, { action: 'delete', uid: metadata.uid, ...deletion });
        }

        const machines = await store.lists.all({ cluster: name });
        if (machines.length + pools.length === 0) return null;
        const workers = machines.filter(({ spec }) => !isServer(spec.roles));
        const due = workers.length > 0 ? workers : machines;
        const untold = due.filter(
          (machine) =>
            !told.has(machine.metadata.uid) &&
            ((resume && machine.status.phase === 'Failed') || escalates(machine.deletion, deletion)),
        );
        await Promise.all(
          untold.map(({ metadata: { name, uid } }) =>
            limit(() => store.machines.delete(name, { ...deletion, uid })),
          ),
        );
        for (const { metadata } of untold) told.add(metadata.uid);

        const names = due
          .map(
            ({ metadata, status }) =>
              `${metadata.name}${status.failure ? ` (${status.failure.reason})` : ''}`,
          )
          .sort();
        const waitingFor =
          due.length > 0
            ? `Waiting for ${count(due.length, 'machine')} to be deleted: ${someOf(names, 10)}.`
            : `Waiting for the pool ${someOf(pools.map(({ metadata }) => metadata.name))} to be deleted.`;
        if (waitingFor !== known && Date.now() - began > (known ? DISMANTLE_QUIET_MS : 0)) {
          return { waitingFor, machines: machines.length };
        }
      }
    },
  };
}
