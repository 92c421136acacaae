import { Link } from '../../../kernel/link';
import type { Random } from '../../../kernel/random';
import { sshServers } from '../../../substitutes/ssh-session';
import type { World } from '../..';
import { Host } from '../../host';
import type { Network } from '../network';
import { type Console, type ForeignHost, Platform } from '../platform';
import { Server } from './server';

/** The operator's own hosts, which Tenure's real ssh provider hands out. */
export class BareMetal extends Platform {
  // A script whose connection breaks runs at once, or not at all.
  readonly link = Object.assign(new Link(30), { longestLateMs: 20 });
  readonly weight = 3;
  override readonly capacity;
  readonly servers = new Map<Host, Server>();
  readonly features = {
    staticAddresses: false,
    adoption: true,
    reboot: true,
    log: true,
    cloudController: false,
    userDataForm: 'script' as const,
  };

  readonly console: Console = {
    stop: (host, by) => host.powerOff(by),
    start: (host) => host.boot('person'),
    reboot: (host, by) => this.servers.get(host)!.reboot(by),
    clean: (host) => {
      Object.assign(this.servers.get(host)!, { uid: undefined, isNode: false });
      host.condemn('person');
      host.clean('person');
    },
    retag: (host, tags) => {
      this.servers.get(host)!.uid = tags?.uid;
      host.retag(tags, 'person');
    },
  };

  constructor(world: World, name: string, network: Network, random: Random, size?: number) {
    super(world, name, network);
    this.capacity = size ?? random.pick([3, 6, 9])!;
    for (let index = 0; index < this.capacity; index++) {
      const id = `${name}-${index + 1}`;
      const host = new Host(world, name, id, id, this.zones[index % this.zones.length]!, 'person');
      Object.assign(host, { isBareMetal: true, addresses: [network.lease()] });
      this.servers.set(host, new Server(this, host));
      sshServers.set(host.addresses[0]!, this.servers.get(host)!);
      host.boot('person');
    }
    world.on('userDataStarted', (host) => {
      const server = this.servers.get(host);
      if (server && host.userData?.includes('echo "the join"')) server.isNode = true;
    });

    world.writeSecret('ssh-key', 'a private key');
    const login = { key: { secret: 'ssh-key' }, hostKey: 'ssh-ed25519 AAAAC3NzaC1lZDI1NTE5' };
    const hosts = this.hosts.map(({ id, addresses: [address], zone }) => ({
      name: id,
      address,
      labels: { zone },
      ...login,
    }));
    world.config.providers[name] = { type: 'ssh', timeout: '2s', hosts };
  }

  instance(random: Random, zone = random.chance(0.2) ? random.pick(this.zones) : undefined) {
    return zone ? { selector: { zone } } : {};
  }

  flawedInstance() {
    return undefined;
  }

  /** The person takes a host that nobody has used, which keeps its own name. */
  makeForeignHost({ zone, address, tags, userData }: ForeignHost) {
    const server = [...this.servers.values()].findLast(
      ({ host, uid, note, isNode }) =>
        host.isOn && !uid && !note && !isNode && host.zone === (zone ?? host.zone),
    );
    if (!server || address || tags) return undefined;
    server.isNode = true;
    server.host.userData = userData;
    if (userData) server.host.startUserData();
    return server.host;
  }

  remainsOf(uid: string) {
    return [...this.servers.values()]
      .filter((server) => server.uid === uid)
      .map(({ host: { id } }) => ({ id, what: `the mark on host ${id}` }));
  }

  /** A host carries only the UID. */
  tagsFor(uid: string) {
    const { world } = this;
    return {
      installation: world.installation,
      uid,
      name: world.records.machines.get(uid)?.metadata.name ?? '',
    };
  }
}
