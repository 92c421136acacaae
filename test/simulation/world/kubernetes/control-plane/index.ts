import { DAY, kernel, NO_FRAME } from '../../../kernel';
import { httpServers } from '../../../substitutes/http';
import type { World } from '../..';
import type { Host } from '../../host';
import type { Cluster } from '../cluster';
import type { Join } from '../join';
import type { ControlPlane } from './control-plane';
import { addForeignControlPlane } from './foreign';
import { type Flaw, joinAgain, ServerJoin } from './joining';
import type { Past } from './restoring';
import { etcdOrigin, Server } from './server';

export const CERTIFICATE_LIFE_MS = 365 * DAY;

/** A cluster that has none of these is run by its vendor: its API always has a quorum, and no machine can be a server. */
export class ControlPlanes {
  /** Those that are not gone. */
  readonly all = new Set<ControlPlane>();
  readonly servers = new Map<Host, Server>();
  /** What each snapshot so far holds. */
  readonly pasts: Past[] = [];
  flaw?: Flaw;
  /** How long a founder pulls images before its API server starts, and again afterwards. */
  firstPullMs = 0;

  constructor(private readonly world: World) {}

  of(cluster: Cluster | undefined) {
    return [...this.all].find((plane) => plane.cluster === cluster);
  }

  /** Has each control-plane host run its script, and its server share the host's fate. */
  start() {
    const { world, servers } = this;
    const refresh = (host: Host) => this.refresh(servers.get(host));
    world.on('serverJoining', (join) => this.runScript(join));
    world.on('hostBooted', (host) => {
      for (const address of host.addresses) httpServers.delete(etcdOrigin(address));
      if (servers.has(host)) joinAgain(servers.get(host)!);
      refresh(host);
    });
    world.on('hostStopped', refresh);
    world.on('hostReachChanged', refresh);
    world.on('hostDestroyed', (host) => this.lose(host));
    world.on('hostCleaned', (host) => this.lose(host));
    world.on('hostRetagged', (host) => {
      const member = servers.get(host)?.member;
      if (member) member.uid = host.tags?.uid ?? member.uid;
    });
  }

  /** Ends the server on this host for good. */
  lose(host: Host) {
    const server = this.servers.get(host);
    if (!server) return;
    this.servers.delete(host);
    server.isLost = true;
    if (server.member) server.member.isLost = true;
    if (!server.isMember && !server.kubelet?.node) server.plane?.servers.delete(server);
    this.refresh(server);
  }

  private refresh(server: Server | undefined) {
    server?.listen();
    server?.plane?.refresh();
  }

  private runScript(join: Join) {
    const { host, config, registration } = join;
    const server = new Server(host, registration.nodeName, {
      runsApiServer: !config.includes('disable-apiserver: true'),
      runsEtcd: !config.includes('disable-etcd: true'),
    });
    this.servers.set(host, server);
    new ServerJoin(join, server, this.flaw).run(({ cluster }) => this.of(cluster));
    kernel.after(CERTIFICATE_LIFE_MS, () => this.expire(server), NO_FRAME);
  }

  /** The owner of any other cluster renews its certificates in place, and so does whoever has kept a host. */
  private expire(server: Server) {
    const { host, plane, isLost } = server;
    if (isLost || !host.tags || !plane?.isManaged || plane.isGone) return;
    const leftMs = server.certifiedAt + CERTIFICATE_LIFE_MS - kernel.now;
    if (leftMs > 0) return void kernel.after(leftMs, () => this.expire(server), NO_FRAME);
    this.world.tell(`the certificates of ${host} expire`, plane.cluster.name, server.nodeName);
    this.world.emit('certificatesExpired', server);
    this.lose(host);
  }
}

/** Call it once the clusters are there, and before anybody reads their manifests. */
export function addControlPlanes(world: World) {
  const random = world.random.fork('control planes');
  world.controlPlanes.start();
  for (const cluster of world.clusters.values()) {
    const platform = random.chance(0.25) ? world.platforms.get('cloud') : undefined;
    if (random.chance(0.5)) addForeignControlPlane(cluster, random.pick([1, 1, 3] as const)!, platform);
  }
}
