import { createHash } from 'node:crypto';
import type { KeyPair } from '../../../../kubernetes/managed/certificates';
import type { Pod } from '../../../../kubernetes/objects';
import type { ClusterManifest, ClusterSpec } from '../../../../model/cluster/schema';
import { kernel, NO_FRAME, SECOND } from '../../kernel';
import { Emitter } from '../../kernel/emitter';
import { makeAuthority } from '../../substitutes/certificates';
import { X509Certificate } from '../../substitutes/x509';
import type { World } from '..';
import { type Agent, Host } from '../host';
import { ApiServer } from './api';
import { startControllers } from './controllers';
import { Kubelet, type KubeletOptions } from './kubelet';
import type { Loss } from './pod';
import { Workloads } from './workloads';

export type Distribution = ClusterSpec['distribution'];

export interface ClusterOptions {
  name: string;
  distribution: Distribution;
  /** Without it, the cluster gets one at `https://NAME.example:6443`, and Tenure gets its kubeconfig. */
  api?: ApiServer;
  /** The authority that has signed the API server's certificate. */
  ca?: KeyPair;
  /** A cloud controller sets provider IDs, and deletes the Nodes of instances that are gone. */
  cloudController?: boolean;
  /** After a kubelet has been silent for this long, its Node is Unknown. */
  gracePeriodMs?: number;
}

const VERSIONS = { kubeadm: 'v1.33.4', rke2: 'v1.33.4+rke2r1', k3s: 'v1.33.4+k3s1' };

const sha256 = (data: string | Buffer) => createHash('sha256').update(data).digest('hex');

/** A Kubernetes cluster as it really is. It exists whether or not Tenure has a Cluster for it. */
export class Cluster extends Emitter<{ silenced: [nodeName: string, isNewSilence: boolean] }> {
  readonly name: string;
  readonly distribution: Distribution;
  readonly cloudController: boolean;
  readonly gracePeriodMs: number;
  readonly ca: KeyPair;
  readonly api: ApiServer;
  /** It registers the cluster with Tenure. The secrets that it names exist. */
  manifest: ClusterManifest;
  /** Where a new host has to ask, as `host:port`. */
  readonly joinAddress;
  /** What a joining host must have been told of the CA. */
  readonly caHash;
  readonly kubelets = new Map<Host, Kubelet>();
  readonly workloads;
  /** The kubelets that try again when the fence or a node password changes. */
  readonly refused = new Set<Kubelet>();
  /** What goes wrong with each worker that joins now. */
  joinFlaw?: 'fails' | 'hangs' | 'neverReady';
  /** Without a network plug-in, no Node is Ready. Change it with `setNetwork`. */
  hasNetwork = true;
  /** When Tenure's kubeconfig for it last stopped leading to another cluster, or will. */
  ledAwayUntil = -Infinity;
  private readonly byName = new Map<string, Kubelet[]>();
  private deferred: (() => void)[] = [];

  /** It takes the place of any earlier cluster of its name in `world.clusters`. */
  constructor(
    readonly world: World,
    { name, distribution, api, ca, cloudController = false, gracePeriodMs = 50 * SECOND }: ClusterOptions,
  ) {
    super();
    [this.name, this.distribution] = [name, distribution];
    [this.cloudController, this.gracePeriodMs] = [cloudController, gracePeriodMs];
    this.ca = ca ?? makeAuthority('kubernetes');
    this.api =
      api ??
      new ApiServer(`https://${name}.example:6443`, { ca: this.ca.cert, version: VERSIONS[distribution] });
    const { hostname, port } = new URL(this.api.origin);
    this.joinAddress = `${hostname}:${distribution === 'rke2' ? 9345 : port || 443}`;
    this.caHash =
      distribution === 'kubeadm'
        ? `sha256:${sha256(new X509Certificate(this.api.ca).publicKey.export())}`
        : `K10${sha256(this.api.ca)}`;

    const kubeconfig = { secret: `${name}-kubeconfig` };
    const approves = world.random.fork(`certificates of ${name}`).chance(0.3);
    const spec = {
      distribution,
      kubeconfig,
      ...(approves && { servingCertificates: 'approve' as const }),
      ...(cloudController && { cloudProvider: 'external' as const }),
    };
    this.manifest = { apiVersion: 'tenure/v1', kind: 'Cluster', metadata: { name }, spec };
    if (!api) world.writeSecret(kubeconfig.secret, this.api.kubeconfig());

    this.informKubelets();
    startControllers(this);
    this.workloads = new Workloads(this);
    this.api.on('answered', () => this.deferred.length > 0 && this.resume());
    world.clusters.set(name, this);
    world.emit('clusterAdded', this);
  }

  /** Runs a kubelet's or a controller's next step after this time, or as soon afterwards as the API server serves. */
  after(ms: number, step: () => void) {
    return kernel.after(ms, () => (this.api.isServing ? step() : this.deferred.push(step)), NO_FRAME);
  }

  /** Call it when the API server may serve again. */
  resume() {
    if (!this.api.isServing) return;
    for (const step of this.deferred.splice(0)) this.after(kernel.random.between(1, SECOND), step);
  }

  /** A name has several if an earlier host still has its credentials. */
  kubeletsNamed(nodeName: string | undefined) {
    return this.byName.get(nodeName!) ?? [];
  }

  /** The pod's containers, wherever they run. */
  runningPod({ metadata, spec }: Pod) {
    return this.kubeletsNamed(spec.nodeName)
      .map(({ runtime }) => runtime.pods.get(metadata.uid))
      .find(Boolean);
  }

  passwordName(nodeName: string) {
    return `${nodeName}.node-password.${this.distribution}`;
  }

  setNetwork(hasNetwork: boolean) {
    if (this.hasNetwork === hasNetwork) return;
    this.hasNetwork = hasNetwork;
    for (const kubelet of this.kubelets.values()) kubelet.report();
  }

  /** Joins a running host as a person would, with credentials that Tenure knows nothing of. */
  joinByHand(host: Host, options: Partial<KubeletOptions> = {}) {
    return new Kubelet(this, host, { nodeName: host.name, labels: {}, taints: [], ...options });
  }

  /** Adds a node that is on none of Tenure's platforms, and so is not in `world.hosts`. */
  addOutsideNode(name: string, address: string, options?: Partial<KubeletOptions>) {
    const host = new Host(this.world, 'outside', name, name, 'a', 'person');
    this.world.hosts.delete(host);
    Object.assign(host, { isOn: true, boots: 1, addresses: [address], userDataState: 0 });
    return this.joinByHand(host, options);
  }

  add(kubelet: Kubelet) {
    this.kubelets.set(kubelet.host, kubelet);
    this.world.kubelets.set(kubelet.host, kubelet);
    this.byName.set(kubelet.nodeName, [...this.kubeletsNamed(kubelet.nodeName), kubelet]);
  }

  remove(kubelet: Kubelet) {
    const others = this.kubeletsNamed(kubelet.nodeName).filter((each) => each !== kubelet);
    this.kubelets.delete(kubelet.host);
    this.world.kubelets.delete(kubelet.host);
    this.refused.delete(kubelet);
    if (others.length > 0) this.byName.set(kubelet.nodeName, others);
    else this.byName.delete(kubelet.nodeName);
  }

  /** Reports a pod that Kubernetes is about to delete without asking its budget. */
  lose(object: Pod, loss: Loss, by: Agent) {
    const pod = this.runningPod(object);
    if (!pod || pod.deletedAt !== undefined) return;
    if (pod.hasToLeave) pod.kubelet.tell(`is to end the ${pod} (${loss}, ${by})`);
    this.world.emit('podLost', pod, pod.kubelet.host, loss, by);
  }

  /** Who is making the change that a listener of the store is being told of. */
  get author(): Agent {
    return this.api.serving?.caller ? 'tenure' : 'person';
  }

  private informKubelets() {
    const { objects, fence } = this.api;
    const nodeDeletedBy = new Map<string, Agent>();
    objects.on('pods', ({ type, object }) => {
      const { nodeName } = object.spec;
      const isCollected = object.status?.phase === 'Failed' && !objects.get('nodes', nodeName!);
      if (isCollected) this.lose(object, 'nodeDeleted', nodeDeletedBy.get(nodeName!) ?? 'person');
      const pod =
        (type === 'DELETED' || object.metadata.deletionTimestamp || isCollected) && this.runningPod(object);
      if (pod) pod.deletedAt ??= kernel.now;
      for (const kubelet of this.kubeletsNamed(nodeName)) kubelet.wake();
    });
    objects.on('nodes', ({ type, object: { metadata, status } }) => {
      if (type === 'DELETED') nodeDeletedBy.set(metadata.name, this.author);
      for (const kubelet of this.kubeletsNamed(metadata.name)) {
        // A kubelet that has outlived its Node takes the next one of that name for its own.
        if (type === 'ADDED' && !kubelet.node) kubelet.report();
        // It fills in the status of a Node that a restore has made or emptied.
        if (type !== 'DELETED' && status?.nodeInfo && !status.nodeInfo.kubeletVersion) kubelet.report();
      }
    });
    const retry = () => {
      for (const kubelet of this.refused) this.after(fence.lagMs, () => kubelet.report());
      this.refused.clear();
    };
    objects.on('configmaps', retry);
    objects.on('secrets', ({ type, object }) => type === 'DELETED' && !object.type && retry());
  }
}
