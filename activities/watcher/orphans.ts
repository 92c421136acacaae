// An orphan is an instance that has this installation's tag, and that no machine claims.
import { uncordon } from '../../kubernetes/cordon';
import type { Drain } from '../../kubernetes/drain';
import { liftFence } from '../../kubernetes/fence';
import { revokeToken } from '../../kubernetes/join/token';
import { isReady } from '../../kubernetes/objects';
import type { AuditEvent } from '../../model/audit';
import { Backoff } from '../../model/backoff';
import { isManaged } from '../../model/cluster/managed/state';
import { FORCE_SKIPS_DRAIN, withWayOut } from '../../model/machine/deletion';
import { asOwner, hasComeUp, isKept } from '../../model/machine/record';
import { type MachineRef, refOf } from '../../model/machine/ref';
import {
  done,
  inProgress,
  isBlocked,
  type PollOptions,
  type PollResult,
  retryingAfter,
  type WaitReason,
} from '../../model/machine/wait';
import { sentenceOf } from '../../model/problem';
import type { Orphan, OrphanDeletion } from '../../model/provider/schema';
import type { CurrentMachine, MachineRecord } from '../../model/stored/machine';
import type { Instance } from '../../providers/interface';
import type { ConfiguredProvider } from '../../providers/runtime/configured-provider';
import { apiStateOf, isInert, stateInWords } from '../../providers/runtime/states';
import {
  HOST_IS_SILENT,
  HostNotConfigured,
  letOthersJoin,
  mayRejoin,
  removeLateMember,
} from '../etcd/quarantine';
import {
  CLUSTER_IS_UNKNOWN,
  type DestroyRequest,
  ETCD_IS_UNKNOWN,
  inEachCluster,
} from '../instances/proof-finder';
import { removeOwnNodes } from '../nodes/removal';
import { callingWorkflow } from '../runtime/context';
import { pollUntil } from '../runtime/poll';
import { sleep } from '../runtime/sleep';
import type { Services } from '../services';

export interface OrphanActivities {
  /** `poll` is missing if an earlier release scheduled the activity. */
  destroyOrphan(orphan: OrphanDeletion, poll?: PollOptions): Promise<PollResult>;
}

/** Decides what to do with an instance that has this installation's tag, given the machine with its UID. */
export function orphanAction(
  instance: Instance,
  machine: MachineRecord | undefined,
): 'keep' | 'destroy' | 'release' | 'report' {
  // The tags can outlast a machine that has let go, if it was abandoned or a call arrived late.
  if (machine && isKept(machine)) {
    if (isLeftUnstarted(instance, machine)) return 'destroy';
    return hasEnded(machine) && instance.state !== 'leftoverDisk' ? 'release' : 'keep';
  }
  if (instance.state === 'quarantined') {
    // Until its machine's teardown has ended, the host may have a Node that somebody has uncordoned.
    const isUnfinished = machine && !hasEnded(machine) && machine.footprint.instance?.id === instance.id;
    // A host can stay switched off for longer than Temporal retains its machine, so it is cleaned even without one.
    return isUnfinished ? 'keep' : 'destroy';
  }
  if (!machine) return 'report';
  if (hasEnded(machine)) return instance.mayBeRestored ? 'report' : 'destroy';
  const { footprint } = machine;
  if (!footprint.instance || footprint.instance.id === instance.id) return 'keep';
  return isInert(instance) ? 'destroy' : 'report';
}

const hasEnded = ({ status, footprint }: MachineRecord): boolean =>
  status.phase === 'Deleted' || (status.phase === 'Failed' && footprint.clean);

/** A kept machine's instance that has never started is of no use, and nothing would find it without its tags. */
const isLeftUnstarted = (instance: Instance, machine: MachineRecord): boolean =>
  hasEnded(machine) && isInert(instance) && !machine.spec.adopt && !hasComeUp(machine.footprint);

export const asOrphan = (provider: string, { id, name, uid, state }: Instance): Orphan => ({
  provider,
  instanceId: id,
  name,
  uid,
  state: apiStateOf(state),
});

function requestFor(
  { provider, name, uid, by = 'temporal', force, abandon }: OrphanDeletion,
  machine: CurrentMachine | undefined,
  instance: Instance | undefined,
): DestroyRequest {
  // The options of the machine's own delete also apply to whatever that delete left behind.
  const earlier = machine && hasEnded(machine) ? machine.deletion : undefined;
  const deletion = {
    ...earlier,
    force: Boolean(force || earlier?.force),
    abandon: Boolean(abandon || earlier?.abandon),
  };
  const ref: MachineRef = machine ? refOf(machine) : { name, uid, provider, clean: false };
  if (machine && instance && isLeftUnstarted(instance, machine)) ref.keep = undefined;
  return {
    ref: { ...ref, deletion },
    unknown: !machine,
    by,
    reason: !machine
      ? 'No machine has its UID.'
      : hasEnded(machine)
        ? `Its machine is ${machine.status.phase}.`
        : 'Its machine has another instance.',
    options: async () => deletion,
  };
}

function sweepOf(provider: string, { id, uid }: Instance, reason: string): Omit<AuditEvent, 'time'> {
  return { kind: 'orphan', name: `${provider}/${id}`, uid, action: 'sweep', by: callingWorkflow(), reason };
}

/**
 * Removes an instance whose machine has ended, on behalf of the watcher. If the instance has a Node or an etcd member,
 * it starts a workflow that can wait for the drain, and throws.
 */
export async function removeOrphan(
  services: Services,
  provider: ConfiguredProvider,
  instance: Instance,
  machine: CurrentMachine | undefined,
): Promise<void> {
  const { guard, store } = services;
  const { name, driver } = provider;
  if (orphanAction(instance, machine) === 'release') {
    await driver.release!(instance.uid, instance.id);
    return store.audit.recordOnce(
      sweepOf(name, instance, 'Its tags are taken off, because its machine has let go of it.'),
    );
  }
  const deletion = { ...asOrphan(name, instance), by: callingWorkflow(), scope: await provider.accountId() };
  const request = { ...requestFor(deletion, machine, instance), checkOnly: true };
  const waitReason = await guard.destroy(instance, request);
  if (waitReason === HOST_IS_SILENT) return;
  if (waitReason) {
    const what = instance.state === 'quarantined' ? 'kept out of etcd, and cleaned' : 'drained and destroyed';
    await store.audit.recordOnce(sweepOf(name, instance, `It is ${what}. ${request.reason}`));
    await store.watchers.deleteOrphan(deletion);
    throw new Error(waitReason.waitingFor);
  }
  // A quarantined host is tried again and again, and its machine has already named it as a leftover.
  if (instance.state !== 'quarantined') {
    await store.audit.recordOnce(sweepOf(name, instance, `It is destroyed. ${request.reason}`));
  } else if (!(await driver.get(instance.uid, instance.id))) await letHostJoinAgain(services, request.ref);
}

/** Lifts the fence of a host that is clean. */
async function letHostJoinAgain({ clusters }: Services, ref: MachineRef): Promise<void> {
  if (ref.cluster) await liftFence(await clusters.of(ref).apiFor(ref), ref);
}

/** Like a machine's instance, an orphan is not gone because one lookup has missed it. */
async function lookUp(
  provider: ConfiguredProvider,
  { name, uid, instanceId: id, scope }: OrphanDeletion,
): Promise<Instance | undefined> {
  const ref = { name, uid, provider: provider.name, scope, clean: false, instance: { id, createdAt: 0 } };
  const found = await provider.lookUp(ref);
  return typeof found !== 'string' && found.id === id ? found : undefined;
}

const CLAIMED = 'A machine has taken the instance over.';

/** Each try at the clean-up of a quarantined server can change etcd's members. */
const CLEAN_AGAIN = { firstMs: 10_000, longestMs: 5 * 60_000 };

/** A wait for a person can last for days, and each look asks the provider and every cluster. */
const LOOK_AGAIN = { firstMs: 1_000, longestMs: 30_000 };

const untilGone = (instance: Instance): WaitReason =>
  inProgress(`Waiting for instance ${instance.id} to be gone; ${stateInWords(instance)}`);

export function orphanActivities(services: Services): OrphanActivities {
  const { providers, store, clusters, guard } = services;

  /** The request was based on a report that may be out of date, so the machine is read again at every turn. */
  async function machineOf({ name, uid, provider }: OrphanDeletion): Promise<CurrentMachine | undefined> {
    // The name comes from a tag, and an adoption can give the UID to a machine of any name.
    const listed = (await store.fleet.machinesSoon({ provider })).find(
      ({ metadata }) => metadata.uid === uid,
    );
    return asOwner(await store.machines.readByUid(uid, listed?.metadata.name ?? name));
  }

  /** Gives the Node that this delete has begun to drain to the machine that has adopted it, unless that is drained too. */
  async function callOff(machine: MachineRecord): Promise<void> {
    if (machine.deletion || machine.status.maintenance) return;
    for (const ref of await inEachCluster(services, { ref: refOf(machine) })) {
      const node = await clusters.of(ref).nodeOf(ref);
      if (node?.spec?.unschedulable) await uncordon(await clusters.of(ref).api(), node);
    }
  }

  /** A cluster can live on after its Cluster's delete, and no request to Tenure can then say that all of it may go. */
  async function withoutCluster(
    reason: WaitReason,
    { clusterName }: MachineRef,
    { state }: Instance,
  ): Promise<WaitReason> {
    if (!isBlocked(reason) || !clusterName || (await store.clusters.read(clusterName))) return reason;
    const byHand =
      state === 'quarantined'
        ? 'clean the host by hand, or reinstall it'
        : 'delete the instance on its platform';
    const wayOut = `The Cluster ${clusterName} has been deleted. If nothing of it is needed any more, ${byHand}.`;
    return { ...reason, waitingFor: `${reason.waitingFor} ${wayOut}` };
  }

  /** Removes what the instance has left in its cluster. `hostId` is set if it is a host, which lives on. */
  async function tidyUp(request: DestroyRequest, hostId?: string): Promise<WaitReason | undefined> {
    const { force, abandon } = await request.options();
    try {
      if (hostId) await letHostJoinAgain(services, request.ref);
      for (const ref of await inEachCluster(services, request)) {
        // The records may have forgotten a create that had not revoked its token yet.
        if (request.unknown) await revokeToken(await clusters.of(ref).apiFor(ref), ref.uid);
        const node = await clusters.of(ref).nodeOf(ref);
        // A provider that does not find the instance may be wrong, and a Node that still serves says so.
        if (node && (force || node.spec?.unschedulable || !isReady(node))) {
          await removeOwnNodes(services, ref);
        }
        const waitReason = hostId && mayRejoin(ref) && (await removeLateMember(services, ref, hostId));
        if (waitReason) return waitReason;
      }
    } catch (error) {
      // Nothing lists an instance that is gone, so nobody could abandon this wait for a cluster that has ended.
      if (!abandon && !(await hasLostItsCluster(request.ref))) throw error;
    }
    return undefined;
  }

  async function hasLostItsCluster({ cluster, clusterName }: MachineRef): Promise<boolean> {
    if (!cluster) return false;
    const record = await store.clusters.read(clusterName!);
    return !record || (isManaged(cluster.spec) && record.metadata.uid !== cluster.id);
  }

  return {
    destroyOrphan(orphan, poll = { known: '', quietMs: 0, limitMs: 0 }) {
      const drains = new Map<string, Drain>();
      const cleanUps = new Backoff(CLEAN_AGAIN);
      const looks = new Backoff(LOOK_AGAIN);
      let pauseMs = 0;
      let isQuarantined = orphan.state === 'quarantined';
      let lacksProof = false;
      /** A quarantined host has no drain for `force` to skip, and `abandon` stands in only for its proof. */
      const explain = (error: unknown): WaitReason => {
        const reason = retryingAfter(sentenceOf(error));
        const hasWayOut = !isQuarantined || (lacksProof && !(error instanceof HostNotConfigured));
        return hasWayOut ? { ...reason, waitingFor: withWayOut(reason, !isQuarantined) } : reason;
      };
      const takeStep = async (): Promise<PollResult> => {
        lacksProof = false;
        const provider = providers.get(orphan.provider);
        const instance = await lookUp(provider, orphan);
        if (instance) isQuarantined = instance.state === 'quarantined';
        const machine = await machineOf(orphan);
        const request = requestFor(orphan, machine, instance);
        // An orphan is looked for in the account in which it was listed, which need not be that of its machine.
        request.ref.scope = orphan.scope;
        if (!instance || instance.state === 'gone') {
          await provider.assertKnownAccount(request.ref);
          // If a live machine has this UID, the Node belongs to that machine and stays.
          if (machine && (!hasEnded(machine) || isKept(machine))) return done(null);
          return (await tidyUp(request, provider.type.hosts && orphan.instanceId)) ?? done(null);
        }
        const isClaimed = (by: MachineRecord | undefined): boolean =>
          ['keep', 'release'].includes(orphanAction(instance, by));
        if (isClaimed(machine)) {
          const hasDrained =
            drains.size > 0 || [FORCE_SKIPS_DRAIN, CLAIMED].some((text) => poll.known.includes(text));
          if (hasDrained) await callOff(machine!);
          return done(null);
        }
        const lastObjection = async (): Promise<string | undefined> => {
          lacksProof = false;
          return isClaimed(await machineOf(orphan)) ? CLAIMED : undefined;
        };
        lacksProof = true;
        const waitReason =
          instance.state === 'terminating'
            ? undefined
            : await guard.destroy(instance, { ...request, lastObjection }, drains);
        // The watcher starts this workflow again when the host answers.
        if (waitReason === HOST_IS_SILENT) return done(null);
        if (waitReason === CLUSTER_IS_UNKNOWN || waitReason === ETCD_IS_UNKNOWN) pauseMs = looks.next();
        if (!waitReason && instance.state === 'quarantined') {
          const refs = (await inEachCluster(services, request)).filter(mayRejoin);
          for (const ref of refs) await letOthersJoin(services, ref);
          const uncleaned = await provider.driver.get(instance.uid, instance.id);
          // The watcher itself tries again at a host that cannot join etcd.
          if (uncleaned && refs.length === 0) return done(null);
          if (uncleaned) {
            pauseMs = cleanUps.next();
            return untilGone(uncleaned);
          }
        }
        return waitReason ? withoutCluster(waitReason, request.ref, instance) : untilGone(instance);
      };
      return pollUntil(
        poll,
        async () => {
          await sleep(pauseMs, store.clock);
          pauseMs = 1_000;
          return takeStep().catch(explain);
        },
        store.clock,
      );
    },
  };
}
