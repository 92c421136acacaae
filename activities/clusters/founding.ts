// Decides which machine founds a managed cluster, and when the others may join it.
import { SharedPoll } from '../../io/shared-poll';
import { isEndpointInUse } from '../../kubernetes/managed/endpoint';
import { hostAndPort } from '../../kubernetes/managed/keys';
import {
  canFound,
  type Founder,
  foundingFor,
  type FoundingRequest,
} from '../../model/cluster/managed/founding';
import { accessOf, isFounded, versionFor } from '../../model/cluster/managed/state';
import { CONTROL_PLANE_LOST } from '../../model/cluster/managed/status';
import { compareVersions } from '../../model/cluster/managed/version';
import { revisionAt } from '../../model/cluster/restore/rules';
import { holdsCluster, isRestoring } from '../../model/cluster/restore/state';
import { restoredVersion } from '../../model/cluster/restore/version';
import { PermanentError } from '../../model/errors';
import { type MachineRef, refOf } from '../../model/machine/ref';
import { isServer } from '../../model/machine/roles';
import { blockedBy, done, type PollOptions, type PollResult } from '../../model/machine/wait';
import type { MachineRecord } from '../../model/stored/machine';
import type { ClusterRecord, Founding } from '../../model/stored/owners';
import type { DiscoveredInstance } from '../../providers/interface';
import { type ConfiguredProvider, isGone } from '../../providers/runtime/configured-provider';
import type { Dependencies } from '../dependencies';
import { pollUntil } from '../runtime/poll';

export interface Admission {
  /** The machine has the right to found the cluster. */
  founds: boolean;
  /** It is one of the cluster's first control-plane machines. */
  isFirst: boolean;
  version: string;
  restores?: MachineRef['restores'];
}

export interface FoundingActivities {
  waitForControlPlane(ref: MachineRef, poll: PollOptions): Promise<PollResult<Admission>>;
  finishFounding(ref: MachineRef): Promise<void>;
  /** Returns whether the cluster is founded. If it is not, this machine can no longer found it. */
  resignAsFounder(ref: MachineRef): Promise<boolean>;
}

const POLL_MS = 500;
/** A platform may shorten a machine's name, but not to fewer characters than this. */
const NAME_KEPT = 20;

export function foundingActivities({ store, providers, clusters }: Dependencies): FoundingActivities {
  /** All waiting machines of a cluster share one read of it. */
  const records = new Map<string, SharedPoll<ClusterRecord | undefined>>();
  function nextRecord(name: string, pauseMs: number): Promise<ClusterRecord | undefined> {
    if (!records.has(name)) records.set(name, new SharedPoll(() => store.clusters.read(name), store.clock));
    return records.get(name)!.next(pauseMs);
  }

  function request(
    { name, uid, clusterName, cluster }: MachineRef,
    action: FoundingRequest['action'],
    restores: string | undefined,
    after?: string,
  ): Promise<Founding | undefined> {
    return store.clusters.changeFounding(clusterName!, cluster!.id, {
      action,
      machine: { name, uid },
      restores,
      after,
    });
  }

  /** The right to found passes on only when the last founder's instance is confirmed gone. */
  async function whyFounderRemains({ name, uid }: Founder): Promise<string | undefined> {
    const record = await store.machines.read(name, uid);
    const unconfirmed = `The machine ${name} has failed to found the cluster. Waiting until its instance is confirmed gone`;
    if (!record) {
      return `${unconfirmed}, which Temporal no longer knows. Delete the cluster, and apply it again.`;
    }
    const { status, footprint, spec } = record;
    if (status.phase !== 'Failed' && status.phase !== 'Deleted') {
      return `Waiting for the machine ${name} to found the cluster.`;
    }
    if (status.kept) {
      return `The machine ${name} was kept in the middle of founding the cluster. Delete the cluster, and apply it again.`;
    }
    if (footprint.clean || status.instanceState === 'gone') return whyInstanceRemains(record);
    if (status.phase === 'Failed') return `${unconfirmed}. Delete that machine.`;
    // It was abandoned, or its host is in quarantine.
    const [provider, ref] = [providers.get(spec.provider), refOf(record)];
    await provider.assertSameAccount(ref);
    const remains = (await provider.find(uid, 0)) ?? (ref.instance && !isGone(await provider.lookUp(ref)));
    return remains ? `${unconfirmed} from the provider ${spec.provider}.` : whyInstanceRemains(record);
  }

  /**
   * The instance's ID decides, because anybody can change a name or take tags off. Some platforms give an ID out again,
   * which shows only if another machine has made the instance. In another account the ID means nothing, so the name decides.
   */
  async function mayBeInstanceOf(
    { metadata: { uid, name }, footprint: { scope } }: MachineRecord,
    found: DiscoveredInstance,
    provider: ConfiguredProvider,
  ): Promise<boolean> {
    const { owner } = found;
    if (owner?.uid === uid || found.name === name) return true;
    if (scope !== undefined && scope !== (await provider.accountId())) {
      return !owner && (found.name === found.id || found.name.includes(name.slice(0, NAME_KEPT)));
    }
    if (!owner) return true;
    return owner.isOurs && (await store.machines.readByUid(owner.uid, found.name))?.spec.adopt !== undefined;
  }

  /**
   * An instance that has lost its tags looks gone, and may still found the cluster. A host is still there after its
   * clean-up.
   */
  async function whyInstanceRemains(record: MachineRecord): Promise<string | undefined> {
    const { metadata, spec, footprint } = record;
    const provider = providers.byName.get(spec.provider);
    if (!provider || provider.type.hosts || !footprint.instance) return undefined;
    const [found] = (await provider.driver.discover?.(footprint.instance.id)) ?? [];
    if (!found || ['gone', 'leftoverDisk', 'neverStarted'].includes(found.state)) return undefined;
    return (await mayBeInstanceOf(record, found, provider))
      ? `The machine ${metadata.name} has failed to found the cluster. The instance ${found.id} (${found.name}) still exists, and may be its own that has lost its tags. If it is, delete it on the provider ${spec.provider}. If it is another VM that has got the same ID, move that to a new ID.`
      : undefined;
  }

  /** Returns why the machine cannot found the cluster now, or nothing once it has the right to. */
  async function claim(
    ref: MachineRef,
    record: ClusterRecord,
    restores?: string,
  ): Promise<string | undefined> {
    const [spec, { managed }] = [accessOf(record), record];
    const last = foundingFor(record, { restores }).founder;
    if (last?.uid === ref.uid) return undefined;
    if (!canFound(spec, ref.roles)) return 'Waiting for a control-plane machine to found the cluster.';
    if (!managed!.hasKeys) return "Waiting for the cluster's keys to be made.";
    const remaining = last && (await whyFounderRemains(last));
    if (remaining) return remaining;
    // This also protects a cluster whose founding Temporal has forgotten, after a restore from a backup.
    if (await isEndpointInUse(spec.endpoint!, store.clock)) {
      return `Something already answers at the cluster's endpoint, ${hostAndPort(spec.endpoint!)}. Tenure founds no cluster there until that has stopped.`;
    }
    const { founder } = (await request(ref, 'claim', restores, last?.uid)) ?? {};
    return founder?.uid === ref.uid ? undefined : 'Waiting for another machine to found the cluster.';
  }

  /** If no control-plane Node has ever been Ready, the one that replaces another cannot turn Ready either. */
  async function hasNoNetworkYet({ roles, clusterName }: MachineRef): Promise<boolean> {
    if (!isServer(roles)) return false;
    const servers = (await store.fleet.machines({ cluster: clusterName })).filter(
      ({ spec, status }) => isServer(spec.roles) && status.phase === 'Running',
    );
    return servers.length > 0 && servers.every(({ footprint }) => footprint.neverReady);
  }

  function whyNotJoinable({ managed, status }: ClusterRecord, ref: MachineRef): string | undefined {
    if (status.waitingFor.includes(CONTROL_PLANE_LOST)) return CONTROL_PLANE_LOST;
    return isServer(ref.roles) || managed!.controlPlaneComplete
      ? undefined
      : "Waiting for the cluster's control-plane machines to join first.";
  }

  /**
   * Whether an instance that was made after the backup may stand for a founding that the restored records lack. A machine that
   * cannot found its cluster gets an instance only after the founding. A cluster that gives no answer may only be away,
   * so that rules a founding out only once the instance is gone.
   */
  async function isFoundingForgotten(ref: MachineRef): Promise<boolean> {
    if (!ref.rewoundAt || !ref.instance) return false;
    if (!canFound(ref.cluster!.spec, ref.roles) || (await clusters.answers(ref))) return true;
    const found = await providers.get(ref.provider).lookUp(ref);
    return !isGone(found) && !(typeof found === 'object' && found.state === 'neverStarted');
  }

  async function admitToRestore(ref: MachineRef, cluster: ClusterRecord): Promise<PollResult<Admission>> {
    const { snapshot, settings, founding, endpointPools, assumeEndpoint } = cluster.restore!;
    const address = endpointPools && !assumeEndpoint ? accessOf(cluster).endpoint!.host : undefined;
    if (address && !endpointPools!.includes(ref.owner?.name ?? '')) {
      return blockedBy(
        `Its cluster is being restored from a snapshot, by a machine that can get ${address}.`,
      );
    }
    const isOpen = cluster.status.restore!.step === 'startControlPlane' && !founding?.foundedAt;
    // A pool with inPlace does not replace a machine that was already waiting when the version was taken back.
    const wanted = isOpen && founding?.founder?.uid !== ref.uid && restoredVersion(cluster, snapshot);
    if (wanted && ref.version && compareVersions(ref.version, wanted) > 0) {
      throw new PermanentError(
        'InvalidSpec',
        `It has ${ref.version}, and the restore starts with ${wanted}. Its pool makes another, unless its rollout is paused.`,
      );
    }
    const waitingFor = isOpen
      ? await claim(ref, cluster, snapshot.id)
      : 'Its cluster is being restored from a snapshot.';
    if (waitingFor) return blockedBy(waitingFor);
    return done({
      founds: true,
      isFirst: true,
      version: ref.version ?? versionFor(cluster, ref.roles)!,
      restores: { snapshot, settings, address, revision: revisionAt(store.clock.now()) },
    });
  }

  return {
    waitForControlPlane(ref, poll) {
      let polls = 0;
      return pollUntil(
        poll,
        async () => {
          const cluster = await nextRecord(ref.clusterName!, polls++ && POLL_MS);
          if (cluster?.metadata.uid !== ref.cluster!.id || cluster.deletion) {
            return blockedBy('Its cluster is being deleted.');
          }
          if (holdsCluster(cluster)) return admitToRestore(ref, cluster);
          const founds = !isFounded(cluster);
          const waitingFor = founds ? await claim(ref, cluster) : whyNotJoinable(cluster, ref);
          if (waitingFor) return blockedBy(waitingFor);
          return done({
            founds,
            isFirst:
              !cluster.managed!.controlPlaneComplete ||
              (isRestoring(cluster) && isServer(ref.roles)) ||
              (await hasNoNetworkYet(ref)),
            version: ref.version ?? versionFor(cluster, ref.roles)!,
          });
        },
        store.clock,
      );
    },

    async finishFounding(ref) {
      const { foundedAt, founder } = (await request(ref, 'finish', ref.restores?.snapshot.id)) ?? {};
      if (foundedAt && founder?.uid === ref.uid) return;
      throw new PermanentError(
        'JoinFailed',
        'The machine no longer has the right to found its cluster. Replace it.',
      );
    },

    resignAsFounder: async (ref) =>
      (await request(ref, 'resign', ref.restores?.snapshot.id))?.foundedAt !== undefined ||
      isFoundingForgotten(ref),
  };
}
