// Every destruction of an instance passes through here, and is judged by the cluster as it is then, whatever a
// workflow remembers. A provider's `destroy` is taken off it when it is opened, and only this module can call it.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Deletion } from '../model/record';
import { runsEtcd } from '../model/roles';
import { heldBy, type Obstacle } from '../model/sighting';
import type { Subject } from '../model/subject';
import type { Services } from '.';
import { beginDrain, Drain } from './kubernetes/drain';
import { isServerNode, isUnreachable, type Node } from './kubernetes/objects';
import type { Instance, Provider } from './providers/provider';

/** A provider that cannot destroy anything. */
export type GuardedProvider = Omit<Provider<unknown>, 'destroy'>;

const destroyers = new WeakMap<GuardedProvider, Provider['destroy']>();

export function guarded({
  destroy,
  ...provider
}: GuardedProvider & { destroy: (instance: Instance) => Promise<void> }): GuardedProvider {
  destroyers.set(provider, destroy);
  return provider;
}

export interface DestroyRequest {
  /** The machine as far as it is known. Of an orphan, that is what its tags say. */
  subject: Subject;
  /** Nothing is known of its cluster, so every Cluster is asked for a Node with its UID. */
  unknown?: boolean;
  /** The name of a token, or the workflow that has decided it. */
  by: string;
  reason: string;
  /** The options of the delete as they are now. They can be added while it waits. */
  options(): Promise<Partial<Deletion>>;
  /** It says what is in the way, and neither drains a Node nor removes a member. */
  passive?: boolean;
}

/** `abandon` goes on without a cluster that has given nothing but errors for this long. A single error proves nothing. */
const ABANDON_PATIENCE_MS = 6_000;
/** An instance is destroyed again and again until it is gone, and the log says so once. */
const LOGGED_FOR_MS = 3_600_000;

export class Gate {
  private readonly logged = new Set<string>();

  constructor(private readonly services: Omit<Services, 'gate'>) {}

  /**
   * Takes the instance one move nearer to gone, unless it may still be serving. Then it drains its Node or removes its
   * etcd member instead, and returns what that waits for. `drains` keeps a drain's state from one call to the next.
   */
  async destroy(
    instance: Instance,
    request: DestroyRequest,
    drains = new Map<string, Drain>(),
  ): Promise<Obstacle | undefined> {
    const { provider, name } = this.services.platforms.get(request.subject.provider);
    const verdict = await this.judge(instance, request, drains);
    if (typeof verdict === 'object') return verdict;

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
        check: verdict,
      };
      this.services.log(`Destroying instance ${instance.id} of ${instance.name}`, fields);
    }
    await destroyers.get(provider)!(instance);
    return undefined;
  }

  /** The machine as a member of each cluster that it may have joined. */
  async candidates({ subject, unknown }: Pick<DestroyRequest, 'subject' | 'unknown'>): Promise<Subject[]> {
    if (subject.cluster) return [subject];
    if (!unknown && !subject.clusterName) return [];
    const { store, clusters } = this.services;
    const records = await store.clusters.list();
    return Promise.all(
      records
        .filter(({ metadata }) => unknown || metadata.name === subject.clusterName)
        .map(async ({ metadata, spec }) => ({
          ...subject,
          clusterName: metadata.name,
          cluster: { spec, id: await clusters.get(spec).id() },
        })),
    );
  }

  /** Returns why the instance may be destroyed, or what is in the way. */
  private async judge(
    instance: Instance,
    request: DestroyRequest,
    drains: Map<string, Drain>,
  ): Promise<string | Obstacle> {
    // A quarantined host has been through here already, and its Node has been fenced.
    if (['held', 'remnant', 'quarantined'].includes(instance.state)) return `It is ${instance.state}.`;
    let giveUpAt: number | undefined;
    for (;;) {
      try {
        const subjects = await this.candidates(request);
        for (const subject of subjects) {
          const obstacle = await this.guard(instance, subject, request, drains);
          if (obstacle) return obstacle;
        }
        if (subjects.length === 0) return 'It is in no cluster.';
        return request.subject.deletion?.force
          ? 'Its drain is skipped by force.'
          : 'Nothing on it needs a drain or a quorum.';
      } catch (error) {
        if (!(await request.options()).abandon) throw error;
        if (Date.now() >= (giveUpAt ??= Date.now() + ABANDON_PATIENCE_MS)) {
          return 'Its cluster cannot be read, and it is abandoned.';
        }
        await sleep(1_000);
      }
    }
  }

  private async guard(
    instance: Instance,
    subject: Subject,
    request: DestroyRequest,
    drains: Map<string, Drain>,
  ): Promise<Obstacle | undefined> {
    const { clusters, etcds, survivors } = this.services;
    const access = clusters.of(subject);
    const options = await request.options();
    if (options.withCluster && !(await survivors.of(subject).catch(() => false))) return undefined;

    const { spec } = subject.cluster!;
    const skipsDrain = options.force || subject.drainTimedOut;
    const mayBeMember = subject.roles
      ? runsEtcd(spec, subject.roles)
      : Boolean(spec.etcd ?? spec.serverToken);
    if (skipsDrain && !mayBeMember) return undefined;
    const node = await access.nodeOf(subject);
    if (node && isElsewhere(node, instance, subject)) return undefined;
    if (node && request.passive) return heldBy(`It has the Node ${subject.name}.`);

    // The node controller has given up on a Node whose kubelet is silent, and nothing can be evicted from it.
    if (node && !isUnreachable(node) && !skipsDrain) {
      const pods = await beginDrain(await access.api(), node);
      if (pods.length > 0) {
        if (!drains.has(instance.id)) drains.set(instance.id, new Drain(access, subject, pods));
        const sighting = await drains.get(instance.id)!.look();
        if (sighting.kind !== 'done') return sighting;
        drains.delete(instance.id);
      }
    }

    if (!mayBeMember || (!subject.roles && node && !isServerNode(node))) return undefined;
    const host = { ...subject, addresses: [...(subject.addresses ?? []), ...instance.addresses] };
    const etcd = etcds.of(subject);
    if (request.passive) return (await etcd.memberOf(host)) && heldBy('It has an etcd member.');
    const sighting = await etcd.remove(host, 0);
    return sighting.kind === 'done' ? undefined : sighting;
  }
}

/** A second instance with a machine's UID is not the one that its Node runs on, if their addresses say so. */
function isElsewhere(node: Node, instance: Instance, subject: Subject): boolean {
  const reported = (node.status?.addresses ?? [])
    .filter(({ type }) => type.endsWith('IP'))
    .map(({ address }) => address);
  return (
    subject.instance !== undefined &&
    subject.instance.id !== instance.id &&
    reported.some((address) => subject.addresses?.includes(address)) &&
    instance.addresses.length > 0 &&
    !reported.some((address) => instance.addresses.includes(address))
  );
}
