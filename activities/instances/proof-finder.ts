// Looks for one of the five proofs that an instance may be destroyed. It judges from the platform and the cluster as they
// are now, whatever a workflow remembers. An error or an absence proves nothing, and means that the destruction waits.
import { Drain } from '../../kubernetes/drain';
import { type HostFacts, runsElsewhere } from '../../kubernetes/identity';
import { needsHandover } from '../../kubernetes/join/prepare';
import { reclaim } from '../../kubernetes/node-settings';
import { isReady, isServerNode, type Node } from '../../kubernetes/objects';
import { podsOn } from '../../kubernetes/pods';
import { ETCD_ROLE } from '../../kubernetes/rancher/api-servers';
import { isFounded } from '../../model/cluster/managed/state';
import { FORCE_SKIPS_DRAIN } from '../../model/machine/deletion';
import type { Evidence } from '../../model/machine/proof';
import type { MachineRef } from '../../model/machine/ref';
import { isServer, runsEtcd } from '../../model/machine/roles';
import { blockedBy, type WaitReason } from '../../model/machine/wait';
import type { Deletion } from '../../model/stored/machine';
import type { Instance } from '../../providers/interface';
import { addressesOf, apiStateOf, mayRun } from '../../providers/runtime/states';
import type { ClusterOwnership } from '../clusters/ownership';
import type { Dependencies } from '../dependencies';
import { type EtcdClusters, isJoinUnfinished } from '../etcd/cluster';
import { clustersOfServer, HOST_IS_SILENT, keepOutOfEtcd, lookAtHost, mayRejoin } from '../etcd/quarantine';
import { drainOptions } from '../nodes/drain-options';

export interface DestroyRequest {
  /** What is known about the machine. For an orphan, that is only what its tags say. */
  ref: MachineRef;
  /** Set if no machine has the instance's UID. Every Cluster is then searched for its Node. */
  unknown?: boolean;
  /** The name of the token that asked, or the ID of the workflow that decided. */
  by: string;
  reason: string;
  /** Returns the current options of the delete. Users can add options while it waits. */
  options(): Promise<Partial<Deletion>>;
  /** If set, nothing is drained and no etcd member is removed. A need for either is only reported. */
  checkOnly?: boolean;
  /** Whether a drain that the guard has had to make has used up the machine's `timeouts.drain`. */
  isDrainOverdue?(): Promise<boolean>;
  /** It is asked after the proof, just before the call, and returns a reason not to make that. */
  lastObjection?(): Promise<string | undefined>;
}

export type ProofNeeds = Dependencies & { etcds: EtcdClusters; ownership: ClusterOwnership };

type Finding = Evidence | WaitReason;

const TIMED_OUT: Evidence = { kind: 'toldTo', detail: 'Its drain has used up its spec.timeouts.drain.' };

const RESTORED: Evidence = {
  kind: 'toldTo',
  detail: 'A restore from a snapshot replaces its whole control plane.',
};

const mayServeUnseen = (why: string): WaitReason =>
  blockedBy(`It may be serving in a cluster that Tenure does not know: ${why}`);

export const CLUSTER_IS_UNKNOWN = mayServeUnseen(
  'it is not switched off, and no Cluster has a Node for it. ' +
    'If it is a node, apply its Cluster or correct the kubeconfig, and Tenure drains it. ' +
    'Otherwise switch it off, or delete it with --force, which destroys it without a drain or a check of etcd.',
);

export const ETCD_IS_UNKNOWN = mayServeUnseen(
  'an RKE2 or k3s server joins etcd again when it starts, and no Cluster has the certificate authority of this host. ' +
    'Apply its Cluster, and Tenure removes its member if its provider can read files from it. ' +
    'Otherwise see to it that the host has no etcd member, and delete it with --abandon.',
);

/** Under `abandon`, a cluster that has returned only errors for this long is no longer asked. */
const ABANDON_AFTER_MS = 6_000;

/** No namespace of Temporal's keeps a closed workflow for less long. */
const SHORTEST_RETENTION_MS = 3_600_000;

/** Returns a reference to the machine for each cluster that it may have joined. */
export async function inEachCluster(
  { store, clusters }: Dependencies,
  { ref, unknown }: Pick<DestroyRequest, 'ref' | 'unknown'>,
): Promise<MachineRef[]> {
  if (ref.cluster) return [ref];
  // The machine that was to start from a snapshot drops its cluster once it is certain that it never will.
  if ((!unknown && !ref.clusterName) || ref.restores) return [];
  const records = unknown ? await store.clusters.listSoon() : [await store.clusters.read(ref.clusterName!)];
  const found = await Promise.all(
    records
      .filter((record) => record !== undefined)
      .map(async (record) => {
        const cluster = await clusters.identify(record, store.fleet);
        // A restore can take the records back to before a founding, and make an orphan of the founder or rewind it. Such
        // a cluster counts also while it gives no answer, and so does one whose restore Temporal may have forgotten.
        const { creationTimestamp } = record.metadata;
        const exists =
          isFounded(record) ||
          ref.rewoundAt !== undefined ||
          (unknown &&
            (store.clock.now() - Date.parse(creationTimestamp) > SHORTEST_RETENTION_MS ||
              ((await store.pause.lastRestore()) ?? '') > creationTimestamp ||
              (await clusters.answers({ cluster }))));
        return exists ? [{ ...ref, clusterName: record.metadata.name, cluster }] : [];
      }),
  );
  return found.flat();
}

export class ProofFinder {
  constructor(
    private readonly services: ProofNeeds,
    private readonly instance: Instance,
    private readonly request: DestroyRequest,
    private readonly drains: Map<string, Drain>,
  ) {}

  async find(): Promise<Finding> {
    const { instance, request } = this;
    if (request.ref.keep) return blockedBy('Its machine keeps it, so Tenure must not destroy it.');
    if (instance.state === 'neverStarted') return { kind: 'neverServed', detail: 'It has never started.' };
    if (instance.state === 'quarantined') return this.unlessAbandoned(() => this.inQuarantine());
    // The disk of a machine's own instance may be in use where its provider cannot see, which its Node would show.
    const mayBeInUse = request.ref.cluster && request.ref.instance?.id === instance.id && !request.checkOnly;
    if (instance.state === 'leftoverDisk' && !mayBeInUse) return this.stopped();
    // Its cluster may be dead, and cannot be asked.
    if (isServer(request.ref.roles) && (await request.options()).forRestore) return RESTORED;
    return this.unlessAbandoned(() => this.inClusters());
  }

  private async unlessAbandoned(look: () => Promise<Finding>): Promise<Finding> {
    const { request } = this;
    const { clock } = this.services.store;
    for (let giveUpAt: number | undefined; ; await clock.sleep(1_000)) {
      try {
        return await look();
      } catch (error) {
        if (!(await request.options()).abandon) throw error;
        if (clock.now() >= (giveUpAt ??= clock.now() + ABANDON_AFTER_MS)) {
          return { kind: 'toldTo', detail: 'Its cluster cannot be read, and it is abandoned.' };
        }
      }
    }
  }

  private stopped(): Evidence {
    return { kind: 'stoppedServing', detail: `Its provider shows it as ${apiStateOf(this.instance.state)}.` };
  }

  /** A quarantined host has been taken out of its cluster and fenced. Only its etcd member can have come back. */
  private async inQuarantine(): Promise<Finding> {
    const { instance, request, services } = this;
    const refs = await inEachCluster(services, request);
    if (!request.unknown && !refs.some(mayRejoin)) return this.stopped();
    const host = await lookAtHost(services, request.ref, instance);
    if (host.unreachable && request.checkOnly) return HOST_IS_SILENT;
    // Its provider cleans no such host, and only checks whether a person has.
    if (host.unmarked) return this.stopped();
    const own =
      request.unknown && !host.unreachable
        ? await clustersOfServer(services, request.ref.provider, instance, refs)
        : undefined;
    // This comes first, because to keep the host out of a cluster also keeps that cluster's own new servers out.
    const isEtcdUnknown = own?.length === 0;
    if (isEtcdUnknown && !(await request.options()).abandon) return ETCD_IS_UNKNOWN;
    // A server whose join was cut short can get its keys at any moment, and then be any cluster's.
    for (const ref of own?.length ? own : refs.filter(mayRejoin)) {
      if (await services.ownership.hasEnded(ref)) continue;
      if (request.checkOnly) return blockedBy('It may have joined etcd again.');
      const waitReason = await keepOutOfEtcd(services, ref, host);
      if (waitReason) return waitReason;
    }
    if (request.unknown && host.unreachable) return HOST_IS_SILENT;
    if (!isEtcdUnknown) return this.stopped();
    return { kind: 'toldTo', detail: 'No Cluster has its certificate authority, and it is abandoned.' };
  }

  private async inClusters(): Promise<Finding> {
    const refs = await inEachCluster(this.services, this.request);
    const facts = refs.length > 0 ? await this.hostFacts() : {};
    let proof: Evidence | undefined;
    for (const ref of refs) {
      const found = await this.inCluster(ref, facts);
      if ('waitingFor' in found) return found;
      if (!this.request.unknown || found.kind !== 'neverServed') proof = found;
    }
    return proof ?? this.inNoCluster();
  }

  /**
   * Only a machine's record can say that an instance has joined no cluster. Its tags name none, and whatever has lost the
   * machine may have lost its Cluster too. Nothing rules that out later: a restore is forgotten, or was never noticed.
   */
  private async inNoCluster(): Promise<Finding> {
    const { instance, request } = this;
    if (!request.unknown) return { kind: 'neverServed', detail: 'It is in no cluster that Tenure knows.' };
    if (!mayRun(instance)) return this.stopped();
    const { force, abandon } = await request.options();
    if (!force && !abandon) return CLUSTER_IS_UNKNOWN;
    return {
      kind: 'toldTo',
      detail: `No Cluster has a Node for it, and it is deleted with ${force ? 'force' : 'abandon'}.`,
    };
  }

  /** An orphan has no record, so its provider is asked for the hardware ID by which its Node can be known. */
  private async hostFacts(): Promise<HostFacts> {
    const { instance, request } = this;
    const { ref } = request;
    const { driver } = this.services.providers.get(ref.provider);
    const [discovered] = (request.unknown && (await driver.discover?.(instance.id))) || [];
    return {
      providerId: instance.providerId,
      systemUuid: ref.systemUuid ?? discovered?.systemUuid,
      addresses: [...(ref.addresses ?? []), ...addressesOf(instance, ref)],
    };
  }

  private async inCluster(recorded: MachineRef, facts: HostFacts): Promise<Finding> {
    const { instance, request, services } = this;
    const ref = { ...recorded, ...facts };
    const options = await request.options();
    if (options.withCluster && (await services.ownership.endsWithCluster(ref, options))) {
      return {
        kind: 'nothingSurvives',
        detail: "Its whole cluster is deleted, and all of the control plane is Tenure's.",
      };
    }

    const { spec } = ref.cluster!;
    const told = toldToSkipDrain(ref, options);
    const mayBeMember = ref.roles ? runsEtcd(spec, ref.roles) : Boolean(spec.etcd ?? spec.serverToken);
    if (told && !mayBeMember) {
      // `force` needs no answer from the cluster, unless that could be left with etcd and no API server.
      const mayBeLast = ref.roles?.includes('control-plane') && spec.distribution !== 'kubeadm';
      return (mayBeLast ? await this.keepApiServer(ref) : undefined) ?? told;
    }
    const client = services.clusters.of(ref);
    const { own } = await client.nodesOf(ref);
    if (own.length > 0 && own.every((node) => runsElsewhere(node, instance, recorded))) {
      return { kind: 'neverServed', detail: "Its machine's Node runs on another instance." };
    }
    const api = await client.api();
    if (request.checkOnly && (own.length > 0 || (await podsOn(api, ref.name)).length > 0)) {
      return blockedBy(`It has the Node ${own[0]?.metadata.name ?? ref.name}, or pods of it.`);
    }
    for (const node of own) await reclaim(api, node, ref.uid);

    // A platform can be wrong about a host whose kubelet still reports.
    const isOff = (instance.poweredOff || instance.state === 'leftoverDisk') && !own.some(isReady);
    const found = told ?? (isOff ? this.stopped() : await this.drain(ref, own));
    const isWorker = !ref.roles && own.length > 0 && !own.some(isServerNode);
    if ('waitingFor' in found || isWorker) return found;
    // A k3s server that was adopted with SQLite can have moved to etcd since, which only its Node shows.
    const isMember = mayBeMember || own.some(({ metadata }) => metadata.labels?.[ETCD_ROLE]);
    return (await (isMember ? this.leaveEtcd(ref, own) : this.keepApiServer(ref))) ?? found;
  }

  private async keepApiServer(ref: MachineRef): Promise<WaitReason | undefined> {
    if (!ref.roles?.includes('control-plane') || this.request.checkOnly) return undefined;
    return this.services.etcds.of(ref).letApiServerGo(ref);
  }

  private async drain(ref: MachineRef, nodes: Node[]): Promise<Finding> {
    const { services, drains, request } = this;
    if (!request.checkOnly) {
      const key = `${this.instance.id}/${ref.clusterName}`;
      if (!drains.has(key)) {
        drains.set(
          key,
          new Drain(services.clusters.of(ref), ref, drainOptions(services.store, ref, 'destroy')),
        );
      }
      const polled = await drains.get(key)!.poll();
      if (polled.kind !== 'done') {
        return (await request.isDrainOverdue?.())
          ? TIMED_OUT
          : blockedBy(`${polled.waitingFor} ${FORCE_SKIPS_DRAIN}`);
      }
    }
    if (nodes[0]) {
      return {
        kind: 'drained',
        detail: `Its Node ${nodes[0].metadata.name} is cordoned, and no pod has to leave it.`,
      };
    }
    return ref.served
      ? { kind: 'drained', detail: 'Its Node is gone, and no pod has to leave it.' }
      : { kind: 'neverServed', detail: `The cluster ${ref.clusterName} has no Node and no pod for it.` };
  }

  private async leaveEtcd(ref: MachineRef, nodes: Node[]): Promise<WaitReason | undefined> {
    const etcd = this.services.etcds.of(ref);
    const host = { ...ref, nodeNames: nodes.map(({ metadata }) => metadata.name) };
    if (this.request.checkOnly) return (await etcd.memberOf(host)) && blockedBy('It has an etcd member.');
    const polled = await etcd.remove(host, 0, isJoinUnfinished(ref));
    if (polled.kind !== 'done') return polled;
    // RKE2 and k3s remove a member with its Node, but not their only one. That votes on for as long as its host runs.
    const mayVote = ref.etcd?.memberId ? !this.instance.poweredOff : ref.addresses?.length;
    if (nodes.length === 0 && mayVote) {
      await etcd.assertNoVitalMemberIsHidden(host);
    }
    const mayHaveKeys =
      ref.addresses?.length || !needsHandover(ref, this.services.providers.get(ref.provider).type);
    if (isJoinUnfinished(ref) && mayHaveKeys && mayRun(this.instance)) await etcd.blockStalledJoin(host);
    return undefined;
  }
}

function toldToSkipDrain({ drainTimedOut }: MachineRef, { force }: Partial<Deletion>): Evidence | undefined {
  if (force) return { kind: 'toldTo', detail: 'Its drain is skipped by force.' };
  return drainTimedOut ? TIMED_OUT : undefined;
}
