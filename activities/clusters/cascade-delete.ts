import { sleep } from '@temporalio/activity';
import pLimit from 'p-limit';
import { Unreachable } from '../../kubernetes/api';
import type { ClusterStatus } from '../../model/cluster';
import { type Deletion, escalates } from '../../model/deletion';
import type { PoolRecord } from '../../model/pool/members';
import { TenureError } from '../../model/problem';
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
        for (const { metadata, deletion } of pools.filter(
          (pool) => !pool.deletion?.withCluster && !isProtected(pool),
        )) {
          const change = {
            action: 'delete',
            uid: metadata.uid,
            ...request,
            keep: !deletion && asked.keep,
            withCluster: true,
          } as const;
          await unlessRefused(store.pools.change(metadata.name, change));
        }
        // A pool that has not accepted the delete may have been protected a moment ago, so its machines wait.
        const poolOf = new Map(pools.map((pool) => [pool.metadata.uid, pool]));
        const isHeldByPool = ({ owner }: MachineRecord): boolean =>
          owner !== undefined && poolOf.has(owner.uid) && !poolOf.get(owner.uid)!.deletion;

        const machines = await store.lists.all({ cluster: name });
        if (machines.length + pools.length === 0) return null;
        const guarded = [...pools.filter(isProtected), ...machines.filter(isProtected)];
        const workers = machines.filter(({ spec }) => !isServer(spec.roles));
        // The control plane stays for as long as anything is protected.
        const due = (workers.length + guarded.length > 0 ? workers : machines).filter(
          (machine) => !isProtected(machine) && !isHeldByPool(machine),
        );
        const keeps = ({ owner }: MachineRecord): boolean =>
          Boolean(asked.keep || (owner && poolOf.get(owner.uid)?.deletion?.keep));
        const survives =
          guarded.length > 0 ||
          machines.length === 0 ||
          machines.some(keeps) ||
          (await outlivesDelete(name, machines));
        const deletion = { ...request, withCluster: !survives };
        const keyOf = ({ metadata }: MachineRecord): string => `${metadata.uid}/${deletion.withCluster}`;
        const pending = due.filter(
          (machine) =>
            !requested.has(keyOf(machine)) &&
            ((resume && machine.status.phase === 'Failed') || escalates(machine.deletion, deletion)),
        );
        const remove = async (machine: MachineRecord): Promise<void> => {
          const { name, uid } = machine.metadata;
          const keep = !machine.deletion && keeps(machine);
          if (await unlessRefused(store.machines.delete(name, { ...deletion, uid, keep }))) {
            requested.add(keyOf(machine));
          }
        };
        await Promise.all(pending.map((machine) => limit(() => remove(machine))));

        const waitingFor =
          guarded.length > 0 && due.length === 0
            ? `The delete is held up by the protection of ${someOf(guarded.map(({ metadata }) => metadata.name).sort())}. It goes on when spec.protected is removed there.`
            : sentenceFor(due, pools);
        if (waitingFor !== known && Date.now() - began > (known ? QUIET_MS : 0)) {
          return { waitingFor, machines: machines.length };
        }
      }
    },
  };
}

const isProtected = ({ spec, deletion }: PoolRecord | MachineRecord): boolean =>
  Boolean(spec.protected) && !deletion;

/** The lists lag, so a request can meet a refusal. The next round then sees its cause. Returns whether it was accepted. */
function unlessRefused(request: Promise<unknown>): Promise<boolean> {
  return request.then(
    () => true,
    (error: unknown) => {
      if (error instanceof TenureError && error.status === 409) return false;
      throw error;
    },
  );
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
