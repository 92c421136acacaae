import { kernel, MINUTE, SECOND } from '../../../kernel';
import { Emitter } from '../../../kernel/emitter';
import { Link } from '../../../kernel/link';
import { type HttpServer, httpServers } from '../../../substitutes/http';
import type { Agent } from '../../host';
import type { Cluster } from '../cluster';
import { Etcd, type Member } from './etcd';
import { runRancherControllers, withSupervisor } from './rancher';
import type { Server } from './server';

/** What a server or a client has to have, beside the cluster's own authority. */
export interface Keys {
  etcdCa: string;
  /** For RKE2 and k3s. */
  serverToken?: string;
  /** What each server that was made by hand has on its disk, by path. */
  files?: Record<string, string>;
}

/** The servers of one cluster. Its API answers for as long as they and their etcd really can. */
export class ControlPlane extends Emitter<{ changed: [] }> {
  readonly world;
  readonly etcd = new Etcd();
  readonly servers = new Set<Server>();
  /** The way to RKE2's supervisor. */
  readonly supervisorLink = new Link();
  /** No host has its data any more, or none can ever serve its API again. */
  isGone = false;
  encryptsConfigMaps = false;
  private readonly front: HttpServer;
  private readonly nobody: HttpServer;
  private isBeingRestored = false;

  constructor(
    readonly cluster: Cluster,
    readonly keys: Keys,
    /** Whether a machine of Tenure's has founded it. */
    readonly isManaged = false,
  ) {
    super();
    const isRancher = cluster.distribution !== 'kubeadm';
    this.world = cluster.world;
    this.front = isRancher ? withSupervisor(this) : cluster.api;
    // A load balancer without servers closes each connection.
    this.nobody = { link: new Link(), serve: () => ({ status: 502, body: '' }) };
    this.nobody.link.state = 'refusing';
    if (isRancher) runRancherControllers(this);
    this.world.controlPlanes.all.add(this);
    this.world.emit('controlPlaneAdded', this);
  }

  add(server: Server) {
    server.plane = this;
    this.servers.add(server);
  }

  /** For a server that is there from the beginning. */
  addVoter(server: Server) {
    const member = server.newMember(this.cluster.distribution);
    this.add(server);
    this.etcd.members.push((server.member = Object.assign(member, { isLearner: false, hasStarted: true })));
  }

  /** Returns why etcd refuses, if it does. */
  removeMember(member: Member, by: Agent) {
    const refusal = this.etcd.whyCannotRemove(member);
    this.world.emit('memberRemoving', this, member, by, refusal);
    if (refusal) return refusal;
    this.etcd.remove(member);
    this.tell(member, `is removed (${by})`);
    return undefined;
  }

  /** Call it after each change to a member. */
  tell(member: Member, what: string) {
    const { cluster, world } = this;
    world.tell(
      `${member} of ${cluster.name} ${what}`,
      cluster.name,
      member.host.name,
      member.host.tags?.name,
    );
    this.refresh();
  }

  /** Works out again what answers, after a change to a host or a member. */
  refresh() {
    const { cluster, etcd, world } = this;
    const { api } = cluster;
    if (this.isGone) return;
    for (const server of this.servers) server.listen();
    const answers = [...this.servers].some(({ servesApi }) => servesApi);
    const serves = answers && etcd.hasQuorum;
    httpServers.set(api.origin, answers ? this.front : this.nobody);
    if (serves !== api.hasQuorum) {
      api.hasQuorum = serves;
      world.tell(
        `the control plane of ${cluster.name} ${serves ? 'serves' : 'does not serve'}`,
        cluster.name,
      );
      cluster.resume();
    }
    const mayAnswer = [...this.servers].some(({ mayServeApi }) => mayServeApi);
    if (!mayAnswer || etcd.voters.every(({ isLost }) => isLost)) return this.end();
    if (!etcd.canRegainQuorum) this.awaitRestore();
    this.emit('changed');
  }

  /** For a host that starts from a snapshot. Whatever was left of the old servers is no part of it. */
  beginAgain() {
    const { cluster, world } = this;
    for (const server of this.servers) server.isLost = true;
    [this.etcd.members, this.isGone] = [[], false];
    this.servers.clear();
    world.controlPlanes.all.add(this);
    world.clusters.set(cluster.name, cluster);
  }

  private end() {
    const { cluster, world } = this;
    this.isGone = true;
    world.controlPlanes.all.delete(this);
    if (world.clusters.get(cluster.name) === cluster) world.clusters.delete(cluster.name);
    world.tell(
      `the cluster ${cluster.name} has lost its last etcd member or API server, and is gone`,
      cluster.name,
    );
    world.emit('clusterLost', cluster);
  }

  /** Somebody restores etcd by hand on the remaining hosts, with a snapshot that lacks nothing. */
  private awaitRestore() {
    const { cluster, etcd, world } = this;
    if (this.isBeingRestored) return;
    this.isBeingRestored = true;
    world.lasting(kernel.random.spread(20 * SECOND, 5 * MINUTE), () => {
      this.isBeingRestored = false;
      if (this.isGone || etcd.canRegainQuorum) return;
      world.tell(`a person restores the etcd of ${cluster.name} without its lost members`, cluster.name);
      const lost = [...this.servers].filter(({ member }) => member?.isLost);
      etcd.members = etcd.members.filter(({ isLost }) => !isLost);
      if (cluster.distribution !== 'kubeadm') {
        for (const { kubelet } of lost) {
          if (kubelet?.node) cluster.api.objects.delete('nodes', kubelet.nodeName);
        }
      }
      this.refresh();
    });
  }
}
