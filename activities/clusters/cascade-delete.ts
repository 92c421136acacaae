import { Backoff } from '../../model/backoff';
import type { ClusterStatus } from '../../model/cluster/schema';
import { PAUSED } from '../../model/installation/pause';
import { escalates } from '../../model/machine/deletion';
import { isServer, runsEtcd } from '../../model/machine/roles';
import { sentenceOf, TenureError } from '../../model/problem';
import type { Deletion, MachineRecord } from '../../model/stored/machine';
import type { PoolRecord } from '../../model/stored/owners';
import { count, someOf } from '../../model/text';
import { workflowId } from '../../workflows/messages/names';
import { isHeldUp } from '../pause/holds';
import { callingWorkflow } from '../runtime/context';
import { sendPaced } from '../runtime/pacing';
import { sleep } from '../runtime/sleep';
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

/** Each round lists the machines, and a delete can be blocked for days. The pause starts again when its status changes. */
const PAUSE = { firstMs: 250, longestMs: 5_000, factor: 1.4 };
const QUIET_MS = 2_000;

/** Whether the Kubernetes cluster ends with this delete. If nobody can tell, it has the error that stands in the way. */
type Fate = { nothingSurvives: boolean; error?: string };

export function cascadeDeleteActivities({ store, clusters, ownership }: Services): CascadeDeleteActivities {
  async function fateOf(name: string, machines: MachineRecord[]): Promise<Fate> {
    // A control plane that is being destroyed cannot be asked again.
    if (machines.some(({ spec, deletion }) => isServer(spec.roles) && deletion?.nothingSurvives)) {
      return { nothingSurvives: true };
    }
    const record = (await store.clusters.read(name))!;
    const joined = machines.find(({ footprint }) => footprint.cluster)?.footprint.cluster;
    try {
      const cluster = joined ?? (await clusters.identify(record, store.fleet));
      return { nothingSurvives: await ownership.ownsControlPlane({ clusterName: name, cluster }) };
    } catch (error) {
      return { nothingSurvives: false, error: sentenceOf(error) };
    }
  }

  return {
    async dismantleCluster(name, { deletion: asked, resume, known }) {
      const request = { ...asked, by: callingWorkflow(), reason: 'Its cluster was deleted.' };
      const requested = new Set<string>();
      const pause = new Backoff(PAUSE);
      for (const began = store.clock.now(); ; await sleep(pause.next(), store.clock)) {
        if (await isHeldUp(store, { kind: 'cluster', name })) {
          if (known === PAUSED) continue;
          return { waitingFor: PAUSED, machines: (await store.fleet.machines({ cluster: name })).length };
        }
        // The pools are deleted first, so that they stop creating machines.
        const pools = (await store.pools.listSoon()).filter(({ spec }) => spec.template.cluster === name);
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
        const isPartial = guarded.length > 0 || machines.length === 0 || machines.some(keeps);
        const fate = isPartial ? { nothingSurvives: false } : await fateOf(name, machines);
        const optionsOf = (machine: MachineRecord): typeof request => ({
          ...request,
          ...sharedFate(machine, fate, asked),
        });
        const keyOf = (machine: MachineRecord): string =>
          JSON.stringify([machine.metadata.uid, optionsOf(machine)]);
        const undecided = fate.error && !asked.force && !asked.abandon ? due.filter(mayBeServing) : [];
        const pending = due.filter(
          (machine) =>
            !undecided.includes(machine) &&
            !requested.has(keyOf(machine)) &&
            ((resume && machine.status.phase === 'Failed') ||
              escalates(machine.deletion, optionsOf(machine))),
        );
        await sendPaced(store, pending, async (machine) => {
          // The requests for a large cluster take minutes.
          if (await isHeldUp(store, { kind: 'cluster', name })) return {};
          const { uid } = machine.metadata;
          const keep = !machine.deletion && keeps(machine);
          const sent = store.machines.deleteOneOfMany(machine.metadata.name, {
            ...optionsOf(machine),
            uid,
            keep,
          });
          if (!(await unlessRefused(sent))) return {};
          requested.add(keyOf(machine));
          return { saga: workflowId.delete(uid) };
        });

        const waitingFor =
          guarded.length > 0 && due.length === 0
            ? `The delete is held up by the protection of ${someOf(guarded.map(({ metadata }) => metadata.name).sort())}. It goes on when spec.protected is removed there.`
            : sentenceFor(due, pools) + (fate.error ? ` ${fate.error} ${CANNOT_TELL}` : '');
        if (waitingFor !== known && store.clock.now() - began > (known ? QUIET_MS : 0)) {
          return { waitingFor, machines: machines.length };
        }
      }
    },
  };
}

const CANNOT_TELL =
  'Without an answer, Tenure cannot tell whether the cluster lives on. A delete with --force skips the drains, and one with --abandon also gives up on etcd.';

const mayBeServing = ({ footprint, status }: MachineRecord): boolean =>
  Boolean(footprint.served) && !['gone', 'remnant'].includes(status.instanceState ?? '');

/**
 * A machine that needs neither a drain nor etcd does not wait for a cluster that cannot be read. That is no proof, so the destroy guard
 * still keeps its instance if that may have joined.
 */
function sharedFate(
  machine: MachineRecord,
  { nothingSurvives, error }: Fate,
  { force }: Deletion,
): Pick<Deletion, 'withCluster' | 'nothingSurvives'> {
  const { spec, footprint } = machine;
  const mayBeMember = footprint.cluster ? runsEtcd(footprint.cluster.spec, spec.roles) : isServer(spec.roles);
  const needsNoCluster = !mayBeMember && (force || !mayBeServing(machine));
  return { nothingSurvives, withCluster: nothingSurvives || (error !== undefined && needsNoCluster) };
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
