import { conditionOf, type Node } from '../../../../kubernetes/objects';
import { kernel } from '../../kernel';
import type { Agent, Host } from '../host';
import { timestamp } from './api/resources';
import type { Cluster } from './cluster';
import { NOT_READY, ownerReferenceTo, UNINITIALIZED } from './node-objects';
import type { Loss } from './pod';
import { Runtime } from './runtime';
import type { Registration } from './user-data';

export interface KubeletOptions extends Registration {
  isServer?: boolean;
  /** The bootstrap token that it has joined with. Without one, it has a token that never expires. */
  token?: string;
  version?: string;
  notReady?: string;
}

const NO_NETWORK = 'container runtime network not ready: cni plugin not initialized';

/** A host's kubelet, from its join until the host is destroyed or cleaned. Its credentials never expire. */
export class Kubelet {
  readonly nodeName: string;
  readonly isServer: boolean;
  readonly runtime = new Runtime(this);
  isRunning = false;
  /** Why it reports that it is not Ready. Change it with `setNotReady`. */
  notReady?: string;
  /** A condition such as DiskPressure, which it reports as True. */
  problem?: string;
  /** It takes up to this much longer to act. */
  lagMs = 0;
  /** A kubelet registers once each time that it starts. It does not notice if its Node is deleted afterwards. */
  private hasRegistered = false;
  /** Whether it has got through to the API server since it last fell silent. */
  private wasHeard = false;
  private hasNews = false;
  private isWoken = false;
  private refusal?: string;
  private boot = { number: 0, id: '' };

  constructor(
    readonly cluster: Cluster,
    readonly host: Host,
    readonly options: KubeletOptions,
  ) {
    [this.nodeName, this.isServer, this.notReady] = [options.nodeName, !!options.isServer, options.notReady];
    cluster.add(this);
    this.tell(`has joined the cluster ${cluster.name}`);
    cluster.world.emit('nodeJoined', this);
    this.start();
  }

  /** The pods that really run on its host. */
  get pods() {
    return [...this.runtime.pods.values()];
  }

  /** The Node that describes its host, if there is one. */
  get node() {
    const node = this.cluster.api.objects.get('nodes', this.nodeName);
    return node?.status?.nodeInfo?.systemUUID === this.host.systemUuid ? node : undefined;
  }

  /** Whether it would get through to an API server that serves. */
  get isInTouch() {
    return this.isRunning && this.host.isReachable;
  }

  /** Whether it renews its Node's lease. */
  get isHeard() {
    return this.isInTouch && this.hasRegistered;
  }

  toString() {
    return `kubelet of ${this.host}`;
  }

  start() {
    if (this.isRunning || !this.host.isOn || this.cluster.kubelets.get(this.host) !== this) return;
    if (this.boot.number !== this.host.boots) {
      this.boot = { number: this.host.boots, id: kernel.random.uuid() };
    }
    [this.isRunning, this.hasRegistered] = [true, false];
    this.report();
  }

  /** Its pods run on. */
  stop() {
    this.isRunning = false;
    this.fallSilent();
  }

  fallSilent() {
    this.cluster.emit('silenced', this.nodeName, this.wasHeard);
    this.wasHeard = false;
  }

  /** The host has gone off, or has been cleaned. */
  halt(loss: Loss, by: Agent) {
    this.runtime.loseAll(loss, by);
    this.stop();
  }

  setNotReady(why: string | undefined) {
    this.notReady = why;
    this.report();
  }

  /** Has it write its Node's status soon. */
  report() {
    this.hasNews = true;
    this.wake();
  }

  /** Has it look at its Node and its pods soon. */
  wake() {
    if (this.isWoken || !this.isInTouch) return;
    this.isWoken = true;
    this.cluster.after(kernel.random.between(5, 100 + this.lagMs), () => {
      this.isWoken = false;
      if (this.isInTouch) this.sync();
    });
  }

  private sync() {
    if (!this.hasRegistered) this.register();
    this.wasHeard ||= this.hasRegistered;
    if (this.hasNews && this.hasRegistered) this.writeStatus();
    // It asks for its pods only once it has seen its Node.
    if (this.hasRegistered) this.runtime.sync();
  }

  /** Why it would be refused if it registered now, and found no Node of its name. */
  refusalOfNewNode() {
    return this.supervisorsRefusal(undefined) ?? this.cluster.api.fence.refusalOf(this.newNode())?.message;
  }

  private register() {
    const { cluster, nodeName } = this;
    const { objects } = cluster.api;
    const existing = objects.get('nodes', nodeName);
    if (this.isRefused(existing ? this.supervisorsRefusal(existing) : this.refusalOfNewNode())) return;
    this.hasRegistered = true;
    this.keepPassword();
    if (existing) return;
    const node = objects.create('nodes', this.newNode());
    const lease = { name: nodeName, namespace: 'kube-node-lease', ownerReferences: [ownerReferenceTo(node)] };
    objects.delete('leases', `${lease.namespace}/${nodeName}`);
    objects.create('leases', { metadata: lease, spec: { holderIdentity: nodeName } });
    this.hasNews = false;
    this.tell(`registers the Node ${nodeName}`);
    cluster.world.emit('nodeRegistered', this);
  }

  /** RKE2 and k3s start a kubelet only if the name's password is the host's, and its Node or its token still exists. */
  private supervisorsRefusal(existing: Node | undefined) {
    const { api, distribution } = this.cluster;
    if (distribution === 'kubeadm') return undefined;
    const hash = api.objects.get('secrets', `kube-system/${this.cluster.passwordName(this.nodeName)}`)?.data
      ?.hash;
    if (hash && hash !== btoa(this.host.systemUuid)) return 'Node password rejected';
    const { token } = this.options;
    return existing || !token || api.acceptsJoinToken(token) ? undefined : 'unable to verify node identity';
  }

  private keepPassword() {
    const { api, distribution } = this.cluster;
    const name = this.cluster.passwordName(this.nodeName);
    if (distribution === 'kubeadm' || api.objects.get('secrets', `kube-system/${name}`)) return;
    api.objects.create('secrets', {
      metadata: { name, namespace: 'kube-system' },
      data: { hash: btoa(this.host.systemUuid) },
    });
  }

  private isRefused(why: string | undefined) {
    if (why && why !== this.refusal) this.tell(`is refused: ${why}`);
    this.refusal = why;
    if (why) this.cluster.refused.add(this);
    return Boolean(why);
  }

  private newNode() {
    const { cluster, nodeName: name } = this;
    const { labels, taints } = this.options;
    const { distribution, cloudController } = cluster;
    const all = [
      ...taints,
      ...(cloudController ? [{ key: UNINITIALIZED, value: 'true', effect: 'NoSchedule' }] : []),
      { key: NOT_READY, effect: 'NoSchedule' },
    ];
    const hasOwnId = distribution !== 'kubeadm' && !cloudController;
    return {
      metadata: { name, labels: { 'kubernetes.io/hostname': name, ...labels } },
      spec: { taints: all, providerID: hasOwnId ? `${distribution}://${name}` : undefined },
      status: this.status(),
    } as unknown as Node;
  }

  /** It writes over any Node of its name, also one that another host has registered. */
  private writeStatus() {
    const { objects, fence } = this.cluster.api;
    const before = objects.get('nodes', this.nodeName);
    if (!before) return;
    const node = { ...before, status: { ...before.status, ...this.status(before) } } as unknown as Node;
    if (this.isRefused(fence.refusalOf(node, before)?.message)) return;
    this.hasNews = false;
    objects.update('nodes', node);
  }

  private status(before?: Node) {
    const { host, cluster, problem } = this;
    const now = timestamp(kernel.now + host.skewMs);
    const condition = (type: string, status: string, message = '') => {
      const last = before && conditionOf(before, type);
      return {
        type,
        status,
        message,
        lastTransitionTime: last?.status === status ? last.lastTransitionTime : now,
      };
    };
    const notReady = this.notReady ?? (cluster.hasNetwork ? undefined : NO_NETWORK);
    return {
      nodeInfo: {
        systemUUID: host.systemUuid,
        bootID: this.boot.id,
        kubeletVersion: (this.options.version ??= cluster.api.version),
      },
      capacity: { cpu: '4', memory: '16Gi', pods: '110' },
      addresses: host.addresses.map((address) => ({ type: 'InternalIP', address })),
      conditions: [
        condition('Ready', notReady ? 'False' : 'True', notReady),
        ...(problem ? [condition(problem, 'True')] : []),
      ],
    };
  }

  tell(what: string) {
    this.cluster.world.tell(`${this} ${what}`, this.nodeName, this.host.name);
  }
}
