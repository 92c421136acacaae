import type { Clock } from '../io/clock';
import type { Secrets } from '../io/secrets';
import { accessOf, isManaged } from '../model/cluster/managed/state';
import type { ClusterSpec } from '../model/cluster/schema';
import { PermanentError } from '../model/errors';
import type { MachineRef } from '../model/machine/ref';
import { messageOf } from '../model/problem';
import type { MachineRecord } from '../model/stored/machine';
import type { ClusterRecord } from '../model/stored/owners';
import { withFullStop } from '../model/text';
import { hasStatus, type KubeApi } from './api';
import { ClusterConnection } from './cluster-connection';
import { isNodeOf, type MachineIdentity } from './identity';
import type { Informer, Snapshot } from './informer';
import type { CertificateRequest, KubeObject, Node, Pod, VolumeAttachment } from './objects';

const ROLES_READ_WITHIN_MS = 4_000;

export const nodePath = (name: string): string => `/api/v1/nodes/${name}`;

export type NodeOwner = MachineIdentity & Pick<MachineRef, 'cluster'>;

/** The objects of an {@link Informer}. */
export interface Cached<Item extends KubeObject> {
  next(pauseMs?: number): Promise<ReadonlyMap<string, Item>>;
  reader(key?: string): Reader<Item>;
}

export type Reader<Item> = () => Promise<ReadonlyMap<string, Item>>;

const ledAway = (secret: string, joiner: string): Error =>
  new Error(
    `The secret ${secret} now leads to another cluster than the one that ${joiner} joined. Restore it.`,
  );

/**
 * Reads and changes one cluster. A secret can change between any two calls, and in another cluster "not found" would
 * mean nothing. So with the ID of the cluster that a machine joined, each call fails unless it goes to that cluster.
 */
export class ClusterClient {
  readonly clock: Clock;
  readonly nodes: Cached<Node>;
  readonly pods: Cached<Pod>;
  readonly budgets: Cached<KubeObject>;
  readonly attachments: Cached<VolumeAttachment>;
  readonly secretNames: Cached<KubeObject>;
  readonly servingRequests: Cached<CertificateRequest>;

  constructor(
    private readonly connection: ClusterConnection,
    private readonly joinedId?: string,
  ) {
    this.clock = connection.clock;
    this.nodes = this.checked(connection.nodes);
    this.pods = this.checked(connection.pods);
    this.budgets = this.checked(connection.budgets);
    this.attachments = this.checked(connection.attachments);
    this.secretNames = this.checked(connection.secretNames);
    this.servingRequests = this.checked(connection.servingRequests);
  }

  readonly api = async (): Promise<KubeApi> => this.check(await this.connection.api());

  /** Like {@link api}, and asks the cluster again, since another can come to answer under the same kubeconfig. */
  async apiFor({ cluster }: Pick<MachineRef, 'cluster'>): Promise<KubeApi> {
    return this.confirm(await this.connection.api(), cluster!.id);
  }

  private async confirm(api: KubeApi, id: string): Promise<KubeApi> {
    if ((await this.connection.askForId(api)) === id || this.connection.isKnownAs(api, id)) return api;
    throw ledAway(this.connection.secret, 'the machine');
  }

  private async check(api: KubeApi): Promise<KubeApi> {
    const { joinedId } = this;
    return joinedId === undefined || this.connection.isKnownAs(api, joinedId)
      ? api
      : this.confirm(api, joinedId);
  }

  private checked<Item extends KubeObject>(informer: Informer<Item>): Cached<Item> {
    const itemsOf = ({ api, items }: Snapshot<Item>): Promise<ReadonlyMap<string, Item>> =>
      this.check(api).then(() => items);
    return {
      next: (pauseMs) => informer.next(pauseMs).then(itemsOf),
      reader(key) {
        const read = informer.reader(key);
        return () => read().then(itemsOf);
      },
    };
  }

  /** Reads the machine's Node directly. */
  async nodeOf(ref: NodeOwner): Promise<Node | undefined> {
    const namesake = await (await this.api()).find<Node>(nodePath(ref.name));
    return isNodeOf(namesake, ref) ? namesake : (await this.nodesUnderOtherNames(ref))[0];
  }

  /** Reads all the machine's Nodes directly. A host that has been renamed has two. */
  async nodesOf(ref: NodeOwner): Promise<{ own: Node[]; namesake?: Node }> {
    const namesake = await (await this.api()).find<Node>(nodePath(ref.name));
    const others = await this.nodesUnderOtherNames(ref);
    return { own: isNodeOf(namesake, ref) ? [namesake, ...others] : others, namesake };
  }

  private async nodesUnderOtherNames(ref: NodeOwner): Promise<Node[]> {
    const api = await this.apiFor(ref);
    const cached = [...(await this.nodes.next(0)).values()].filter(
      (node) => node.metadata.name !== ref.name && isNodeOf(node, ref),
    );
    const current = await Promise.all(cached.map(({ metadata }) => api.find<Node>(nodePath(metadata.name))));
    return current.filter((node) => isNodeOf(node, ref));
  }
}

export class ClusterClients {
  private readonly connections = new Map<string, ClusterConnection>();
  /** The ID that was last found to agree with a Cluster's machines, by its secret. */
  private readonly agreed = new Map<string, string>();

  constructor(
    readonly secrets: Secrets,
    private readonly clock: Clock,
  ) {}

  /** Returns a client for wherever the secret leads. For a managed cluster, the spec must come from `accessOf`. */
  get(spec: ClusterSpec): ClusterClient {
    return new ClusterClient(this.connectionFor(spec));
  }

  /** Returns a client for the cluster that the machine joined, and for no other. */
  of({ cluster }: Pick<MachineRef, 'cluster'>): ClusterClient {
    return new ClusterClient(this.connectionFor(cluster!.spec), cluster!.id);
  }

  /**
   * Turns refused or missing credentials into an error that fails the join. An API server that has just started forbids
   * everything until it has read its roles, so a call that is forbidden is first made once more.
   */
  async failOnRefusal<Result>(call: () => Promise<Result>): Promise<Result> {
    try {
      return await call().catch((error: unknown) => {
        if (!hasStatus(error, 403)) throw error;
        return this.clock.sleep(ROLES_READ_WITHIN_MS).then(call);
      });
    } catch (error) {
      if (!hasStatus(error, 401, 403) && !(error instanceof PermanentError)) throw error;
      throw new PermanentError(
        'JoinFailed',
        `${withFullStop(messageOf(error))} Check the cluster's secrets, and their permissions.`,
      );
    }
  }

  /** Whether the machine's cluster answers now. A "no" says nothing about whether it exists. */
  answers(ref: Pick<MachineRef, 'cluster'>): Promise<boolean> {
    return this.of(ref)
      .apiFor(ref)
      .then(Boolean, () => false);
  }

  /**
   * Returns the copy of a Cluster that its machines keep. A managed cluster is not asked, because it may not exist yet.
   * It throws if the secret has come to lead away from the Cluster's Running machines.
   */
  async identify(
    record: ClusterRecord,
    fleet: {
      view(): Promise<{
        partly(filter: { cluster: string }): { readable: MachineRecord[]; unreadable: { message: string }[] };
      }>;
    },
  ): Promise<NonNullable<MachineRef['cluster']>> {
    const spec = accessOf(record);
    if (isManaged(spec)) return { spec, id: record.metadata.uid };
    const connection = this.connectionFor(spec);
    const id = await connection.askForId(await connection.api());
    if (this.agreed.get(connection.secret) !== id) {
      const { readable, unreadable } = (await fleet.view()).partly({ cluster: record.metadata.name });
      const joined = readable.flatMap(
        ({ status, footprint }) => (status.phase === 'Running' && footprint.cluster?.id) || [],
      );
      if (joined.includes(id)) this.agreed.set(connection.secret, id);
      else if (unreadable[0]) throw new Error(unreadable[0].message);
      else if (joined.length > 0) throw ledAway(connection.secret, `the machines of ${record.metadata.name}`);
    }
    return { spec, id };
  }

  private connectionFor({ kubeconfig }: ClusterSpec): ClusterConnection {
    const { secret } = kubeconfig!;
    if (!this.connections.has(secret)) {
      this.connections.set(secret, new ClusterConnection(this.secrets, secret, this.clock));
    }
    return this.connections.get(secret)!;
  }
}
