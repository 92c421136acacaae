// Tenure destroys an instance only through this guard. It decides from the cluster as it is at that moment, whatever a
// workflow remembers.
import { setTimeout as sleep } from 'node:timers/promises';
import { beginDrain } from '../../kubernetes/drain';
import { Drain } from '../../kubernetes/eviction';
import { isNodeOf } from '../../kubernetes/identity';
import { isServerNode, isUnreachable, type Node } from '../../kubernetes/objects';
import type { Deletion } from '../../model/deletion';
import { DeletionProtected } from '../../model/errors';
import type { MachineRef } from '../../model/machine-ref';
import { isFounded } from '../../model/managed/state';
import { runsEtcd } from '../../model/roles';
import { blockedBy, type WaitReason } from '../../model/wait';
import type { Instance } from '../../providers/interface';
import { destroyUnchecked } from '../../providers/runtime/destroy';
import { apiStateOf, isInert } from '../../providers/runtime/states';
import type { ClusterOwnership } from '../clusters/ownership';
import type { Dependencies } from '../dependencies';
import type { EtcdClusters } from '../etcd/cluster';
import { drainRulesOf } from '../nodes/drain-rules';

export interface DestroyRequest {
  /** What is known about the machine. For an orphan, that is only what its tags say. */
  ref: MachineRef;
  /** Set if the instance's cluster is not known. Every Cluster is then searched for a Node with its UID. */
  unknown?: boolean;
  /** The name of the token that asked, or the ID of the workflow that decided. */
  by: string;
  reason: string;
  /** Returns the current options of the delete. Users can add options while it waits. */
  options(): Promise<Partial<Deletion>>;
  /**
   * If set, the guard only reports what blocks the destruction. It neither drains a Node nor removes an etcd member.
   */
  checkOnly?: boolean;
}

/** Under `abandon`, the guard stops asking a cluster that has returned only errors for this long. */
const ABANDON_AFTER_MS = 6_000;
/** `destroy` is called repeatedly until the instance is gone. It is logged only once in this time. */
const LOGGED_FOR_MS = 3_600_000;

export class DestroyGuard {
  private readonly logged = new Set<string>();

  constructor(
    private readonly services: Dependencies & { etcds: EtcdClusters; ownership: ClusterOwnership },
  ) {}

  /**
   * Asks the provider to destroy the instance, unless the instance may still be serving. In that case it drains the
   * Node or removes the etcd member instead, and returns what it is waiting for. `drains` keeps the state of a drain
   * between calls.
   */
  async destroy(
    instance: Instance,
    request: DestroyRequest,
    drains = new Map<string, Drain>(),
  ): Promise<WaitReason | undefined> {
    const { driver, name } = this.services.providers.get(request.ref.provider);
    const decision = await this.decide(instance, request, drains);
    if (typeof decision === 'object') return decision;

    const key = `${name}/${instance.id}/${instance.uid}`;
    if (!this.logged.has(key)) {
      this.logged.add(key);
      setTimeout(() => this.logged.delete(key), LOGGED_FOR_MS).unref();
      const { by, reason } = request;
      const fields = {
        provider: name,
        instance: instance.id,
        machine: instance.name,
        uid: instance.uid,
        by,
        reason,
        check: decision,
      };
      this.services.log(`Destroying instance ${instance.id} of ${instance.name}`, fields);
    }
    try {
      await destroyUnchecked(driver, instance);
      return undefined;
    } catch (error) {
      // Under `abandon` it is an error, so that the teardown gives up on the instance.
      if (!(error instanceof DeletionProtected) || (await request.options()).abandon) throw error;
      return blockedBy(
        `Waiting for the deletion protection of instance ${instance.id} to be turned off. ${error.message}`,
      );
    }
  }

  /** Returns a reference to the machine for each cluster that it may have joined. */
  async candidates({ ref, unknown }: Pick<DestroyRequest, 'ref' | 'unknown'>): Promise<MachineRef[]> {
    if (ref.cluster) return [ref];
    if (!unknown && !ref.clusterName) return [];
    const { store, clusters } = this.services;
    const records = await store.clusters.list();
    return Promise.all(
      records
        .filter((record) => isFounded(record) && (unknown || record.metadata.name === ref.clusterName))
        .map(async (record) => {
          const cluster = await clusters.identify(record);
          // An orphan's name comes from a tag, which someone may have changed or removed.
          const nodes = unknown ? [...(await clusters.of({ cluster }).nodes.next()).values()] : [];
          const name = nodes.find((node) => isNodeOf(node, ref))?.metadata.name ?? ref.name;
          return { ...ref, name, clusterName: record.metadata.name, cluster };
        }),
    );
  }

  /** Returns a sentence that says why the instance may be destroyed, or else the reason to wait. */
  private async decide(
    instance: Instance,
    request: DestroyRequest,
    drains: Map<string, Drain>,
  ): Promise<string | WaitReason> {
    if (request.ref.keep) return blockedBy('Its machine keeps it, so Tenure must not destroy it.');
    // A quarantined host has passed this guard before, and its Node has been fenced.
    if (isInert(instance) || instance.state === 'quarantined') return `It is ${apiStateOf(instance.state)}.`;
    let giveUpAt: number | undefined;
    for (;;) {
      try {
        const refs = await this.candidates(request);
        for (const ref of refs) {
          const waitReason = await this.checkCluster(instance, ref, request, drains);
          if (waitReason) return waitReason;
        }
        if (refs.length === 0) return 'It is in no cluster.';
        return request.ref.deletion?.force
          ? 'Its drain is skipped by force.'
          : 'Nothing on it needs a drain or a quorum.';
      } catch (error) {
        if (!(await request.options()).abandon) throw error;
        if (Date.now() >= (giveUpAt ??= Date.now() + ABANDON_AFTER_MS)) {
          return 'Its cluster cannot be read, and it is abandoned.';
        }
        await sleep(1_000);
      }
    }
  }

  private async checkCluster(
    instance: Instance,
    ref: MachineRef,
    request: DestroyRequest,
    drains: Map<string, Drain>,
  ): Promise<WaitReason | undefined> {
    const { clusters, etcds, ownership } = this.services;
    const client = clusters.of(ref);
    const options = await request.options();
    if (options.withCluster && !(await ownership.outlivesDelete(ref).catch(() => false))) return undefined;

    const { spec } = ref.cluster!;
    const skipsDrain = options.force || ref.drainTimedOut;
    const mayBeMember = ref.roles ? runsEtcd(spec, ref.roles) : Boolean(spec.etcd ?? spec.serverToken);
    if (skipsDrain && !mayBeMember) return undefined;
    const node = await client.nodeOf(ref);
    if (node && isElsewhere(node, instance, ref)) return undefined;
    if (node && request.checkOnly) return blockedBy(`It has the Node ${ref.name}.`);

    // Nothing can be evicted from an unreachable Node, because its kubelet does not answer.
    if (node && !isUnreachable(node) && !skipsDrain) {
      const pods = await beginDrain(await client.api(), node);
      if (pods.length > 0) {
        if (!drains.has(instance.id)) {
          drains.set(instance.id, new Drain(client, ref, pods, drainRulesOf(this.services.store, ref)));
        }
        const polled = await drains.get(instance.id)!.poll();
        if (polled.kind !== 'done') return polled;
        drains.delete(instance.id);
      }
    }

    if (!mayBeMember || (!ref.roles && node && !isServerNode(node))) return undefined;
    const host = { ...ref, addresses: [...(ref.addresses ?? []), ...instance.addresses] };
    const etcd = etcds.of(ref);
    if (request.checkOnly) return (await etcd.memberOf(host)) && blockedBy('It has an etcd member.');
    const polled = await etcd.remove(host, 0);
    return polled.kind === 'done' ? undefined : polled;
  }
}

/**
 * Whether the addresses show that the machine's Node runs on another instance with the same UID, and not on this one.
 */
function isElsewhere(node: Node, instance: Instance, ref: MachineRef): boolean {
  const reported = (node.status?.addresses ?? [])
    .filter(({ type }) => type.endsWith('IP'))
    .map(({ address }) => address);
  return (
    ref.instance !== undefined &&
    ref.instance.id !== instance.id &&
    reported.some((address) => ref.addresses?.includes(address)) &&
    instance.addresses.length > 0 &&
    !reported.some((address) => instance.addresses.includes(address))
  );
}
