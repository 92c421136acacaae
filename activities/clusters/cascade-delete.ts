import { sleep } from '@temporalio/activity';
import pLimit from 'p-limit';
import { Unreachable } from '../../kubernetes/api';
import type { ClusterStatus } from '../../model/cluster';
import { type Deletion, escalates } from '../../model/deletion';
import type { PoolRecord } from '../../model/pool/members';
import type { MachineRecord } from '../../model/record';
import { isServer } from '../../model/roles';
import { count, someOf } from '../../model/text';
import { callingWorkflow } from '../runtime/context';
import type { Services } from '../services';

export interface CascadeDeleteRequest {
  deletion: Deletion;
  /** Set after a new delete request, which retries the teardowns that have failed. */
  resume: boolean;
  known: string;
}

export interface CascadeDeleteActivities {
  /** Deletes the cluster's pools and machines. Returns when the status changes, or null when nothing is left. */
  dismantleCluster(
    name: string,
    request: CascadeDeleteRequest,
  ): Promise<Pick<ClusterStatus, 'waitingFor' | 'machines'> | null>;
}

const POLL_MS = 250;
const QUIET_MS = 2_000;
/** A cluster whose API server gives no answer for this long at the start of its delete is taken to be dead. */
const DEAD_AFTER_MS = 10_000;

export function cascadeDeleteActivities({ store, clusters, ownership }: Services): CascadeDeleteActivities {
  /**
   * Whether the Kubernetes cluster keeps running after this delete. If it does, its machines are drained and leave etcd
   * as usual.
   */
  async function outlivesDelete(name: string, machines: MachineRecord[]): Promise<boolean> {
    const record = (await store.clusters.read(name))!;
    const joined = machines.find(({ footprint }) => footprint.cluster)?.footprint.cluster;
    const earlier = machines.filter(({ metadata }) => metadata.deletedBy === callingWorkflow());
    for (const began = Date.now(); ; await sleep(1_000)) {
      try {
        return await ownership.outlivesDelete({
          clusterName: name,
          cluster: joined ?? (await clusters.identify(record)),
        });
      } catch (error) {
        // If some machines are being deleted already, keep the decision that was made for them. An API server that
        // refuses Tenure is still alive.
        if (machines.some(({ deletion }) => deletion?.withCluster)) return false;
        if (earlier.length > 0 || !(error instanceof Unreachable)) return true;
        if (Date.now() - began >= DEAD_AFTER_MS) return false;
      }
    }
  }

  return {
    async dismantleCluster(name, { deletion: asked, resume, known }) {
      const request = { ...asked, by: callingWorkflow(), reason: 'Its cluster was deleted.' };
      const requested = new Set<string>();
      const limit = pLimit(32);
      for (const began = Date.now(); ; await sleep(POLL_MS)) {
        // The pools are deleted first, so that they stop creating machines.
        const pools = (await store.pools.list()).filter(({ spec }) => spec.template.cluster === name);
        for (const { metadata } of pools.filter((pool) => !pool.deletion?.withCluster)) {
          await store.pools.change(metadata.name, {
            action: 'delete',
            uid: metadata.uid,
            ...request,
            withCluster: true,
          });
        }

        const machines = await store.lists.all({ cluster: name });
        if (machines.length + pools.length === 0) return null;
        const workers = machines.filter(({ spec }) => !isServer(spec.roles));
        const due = workers.length > 0 ? workers : machines;
        const deletion = {
          ...request,
          withCluster: machines.length > 0 && !(await outlivesDelete(name, machines)),
        };
        const keyOf = ({ metadata }: MachineRecord): string => `${metadata.uid}/${deletion.withCluster}`;
        const pending = due.filter(
          (machine) =>
            !requested.has(keyOf(machine)) &&
            ((resume && machine.status.phase === 'Failed') || escalates(machine.deletion, deletion)),
        );
        await Promise.all(
          pending.map(({ metadata: { name, uid } }) =>
            limit(() => store.machines.delete(name, { ...deletion, uid })),
          ),
        );
        for (const machine of pending) requested.add(keyOf(machine));

        const waitingFor = sentenceFor(due, pools);
        if (waitingFor !== known && Date.now() - began > (known ? QUIET_MS : 0)) {
          return { waitingFor, machines: machines.length };
        }
      }
    },
  };
}

function sentenceFor(machines: MachineRecord[], pools: PoolRecord[]): string {
  if (machines.length === 0) {
    return `Waiting for the pool ${someOf(pools.map(({ metadata }) => metadata.name))} to be deleted.`;
  }
  const names = machines.map(
    ({ metadata, status }) => `${metadata.name}${status.failure ? ` (${status.failure.reason})` : ''}`,
  );
  return `Waiting for ${count(machines.length, 'machine')} to be deleted: ${someOf(names.sort(), 10)}.`;
}
