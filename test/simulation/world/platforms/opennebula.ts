import { TAGS } from '../../../../providers/opennebula/template';
import { type Call, OpenNebula as StandIn } from '../../../stand-ins/opennebula/server';
import type { State, Vm } from '../../../stand-ins/opennebula/vm';
import { kernel } from '../../kernel';
import { Link } from '../../kernel/link';
import type { Random } from '../../kernel/random';
import { type HttpRequest, httpServers } from '../../substitutes/http';
import type { World } from '..';
import { type Agent, Host, type Tags } from '../host';
import type { Network } from './network';
import { type Console, type Flaw, type ForeignHost, Platform } from './platform';

const FLAWS = {
  noAddress: { networks: ['vlan'] },
  rejected: { template: 'missing' },
  noRoom: { memory: '1Ti' },
};

/** The states that only a terminate leads to. */
const TERMINATED: State[] = ['SHUTDOWN', 'EPILOG', 'EPILOG_FAILURE', 'CLEANUP_DELETE', 'DONE'];

interface Guest {
  host: Host;
  /** Who has last asked for a change of the VM's state. */
  agent: Agent;
  state?: State;
  reboots: number;
}

/** OpenNebula's stand-in under Tenure's real provider, with a host for each VM and a template for each zone. */
export class OpenNebula extends Platform {
  readonly link = new Link(30);
  /** Its XML takes long to write and to read. */
  readonly weight = 2;
  readonly features = {
    staticAddresses: true,
    adoption: true,
    reboot: true,
    log: false,
    cloudController: false,
    userDataForm: 'cloud-init' as const,
  };
  private readonly one = new StandIn();
  private readonly guests = new Map<Vm, Guest>();
  private maker: Agent = 'tenure';

  readonly console: Console = {
    stop: (host, by) => this.move(host, by, ['RUNNING'], (vm) => vm.enter('POWEROFF')),
    start: (host) => this.move(host, 'person', ['POWEROFF'], (vm) => vm.enter('BOOT')),
    reboot: (host, by) => this.move(host, by, ['RUNNING'], (vm) => vm.act('reboot')),
    delete: (host, by) =>
      this.move(host, by, ['HOLD', 'PENDING', 'RUNNING', 'POWEROFF'], (vm) => vm.act('terminate-hard')),
    protect: (host, isProtected) => (this.vmOf(host).locked = isProtected),
    retag: (host, tags) => {
      setTags(this.vmOf(host), tags);
      host.retag(tags, 'person');
    },
  };

  constructor(world: World, name: string, network: Network, random: Random) {
    super(world, name, network);
    const { one } = this;
    const { template } = one.templates[0]!;
    one.templates = this.zones.map((zone) => ({
      name: `zone-${zone}`,
      template: [...template, ['ZONE', zone]],
    }));
    one.mayAdminister = random.chance(0.5);
    one.skips = (vm) => this.skips(vm);
    one.mischief = (call) => this.receive(call);
    one.listeners.push((vm) => this.follow(vm));

    const origin = `http://${name}.example:2633`;
    httpServers.set(origin, this);
    world.writeSecret(name, one.auth);
    world.config.providers[name] = { type: 'opennebula', endpoint: `${origin}/RPC2`, auth: { secret: name } };
  }

  async serve({ method, path, body = '' }: HttpRequest) {
    const reply = await this.one.serve({ method, url: path, headers: {}, body });
    // The stand-in tells of no change to a template.
    if (body.includes('one.vm.update')) this.followTags();
    return reply!;
  }

  instance(random: Random, zone = random.pick(this.zones)) {
    return { template: `zone-${zone}` };
  }

  flawedInstance(flaw: Flaw) {
    return { template: 'zone-a', ...FLAWS[flaw] };
  }

  makeForeignHost({ name, zone = 'a', address, tags, userData }: ForeignHost) {
    this.maker = 'person';
    const vm = this.one.instantiate('tenure', this.zones.indexOf(zone), name, true);
    this.maker = 'tenure';
    const { host } = this.guests.get(vm)!;
    if (address) Object.assign(vm.vectors('CONTEXT')[0]!, { NETWORK: 'NO', ETH0_IP: address });
    setTags(vm, tags);
    Object.assign(host, { tags, userData, addresses: [vm.address] });
    vm.enter('RUNNING');
    return host;
  }

  remainsOf(uid: string) {
    return [...this.one.vms.values()]
      .filter((vm) => vm.single(TAGS.uid) === uid && vm.single(TAGS.installation) === this.world.installation)
      .filter(({ state, name, id }) => state !== 'DONE' || this.one.disks.has(`${name}/${id}/0`))
      .map(({ id, state }) => ({
        id: String(id),
        what: `${state === 'DONE' ? 'the disks of ' : ''}VM ${id}`,
      }));
  }

  override setFull(zone: string, isFull: boolean) {
    super.setFull(zone, isFull);
    for (const [vm, { host }] of this.guests) {
      if (vm.state === 'PENDING' && host.zone === zone) vm.enter('PENDING');
    }
  }

  private receive({ method, args }: Call) {
    this.one.calls.length = 0;
    const vm = this.one.vms.get(args[method === 'one.vm.action' ? 1 : 0] as number);
    if (method === 'one.template.instantiate') {
      this.called(method, /TENURE_UID>\W*(?:CDATA\[)?([\w-]+)/.exec(String(args[3]))?.[1]);
    } else if (method.startsWith('one.vm.')) this.called(method, vm?.single(TAGS.uid));
    if (kernel.random.chance(this.faults.throttled)) return { fails: { http: 429 } };
    const guest = method === 'one.vm.action' && this.guests.get(vm!);
    if (guest) guest.agent = 'tenure';
    return undefined;
  }

  private move(host: Host, by: Agent, from: State[], change: (vm: Vm) => void) {
    const vm = this.vmOf(host);
    if (!from.includes(vm.state)) return;
    this.guests.get(vm)!.agent = by;
    change(vm);
  }

  /** Has the host do what the VM's new state means, and draws how long that state lasts. */
  private follow(vm: Vm) {
    const guest = this.guests.get(vm) ?? this.addGuest(vm);
    const [{ host, agent, state: before }, { state, behaviour }] = [guest, vm];
    guest.state = state;
    kernel.changed();
    behaviour.stays = { BOOT: this.transitionMs(), SHUTDOWN: this.transitionMs() };
    if (state === 'PENDING' && this.fullZones.has(host.zone)) {
      vm.passOver('Cannot dispatch VM: No host with enough capacity to deploy the VM');
      behaviour.stays.PENDING = new Promise(() => {});
    }
    if (TERMINATED.includes(state) && !TERMINATED.includes(before!)) {
      host.condemn(agent);
      if (agent === 'tenure' && kernel.random.chance(this.faults.failedDeletes)) {
        behaviour[kernel.random.pick(['shutdownFailures', 'epilogFailures'] as const)!] = 1;
      }
    }

    if (vm.reboots > guest.reboots) {
      guest.reboots = vm.reboots;
      host.powerOff(agent);
      kernel.after(this.transitionMs(), () => vm.state === 'RUNNING' && host.boot(agent));
    } else if (state === 'RUNNING') host.boot(agent);
    else if (state === 'DONE') {
      this.guests.delete(vm);
      this.network.release(vm.vectors('NIC')[0]!.IP!);
      host.destroy(agent);
    } else if (state !== 'SHUTDOWN') host.powerOff(agent);
  }

  private addGuest(vm: Vm) {
    const host = new Host(this.world, this.name, String(vm.id), vm.name, vm.single('ZONE')!, this.maker);
    const [nic] = vm.vectors('NIC');
    if (nic!.IP) nic!.IP = this.network.lease();
    vm.template.push(['OS', { UUID: host.systemUuid }]);
    Object.assign(host, {
      tags: tagsOf(vm),
      userData: vm.userData || undefined,
      addresses: vm.address ? [vm.address] : [],
    });
    const guest: Guest = { host, agent: this.maker, reboots: 0 };
    this.guests.set(vm, guest);
    return guest;
  }

  private followTags() {
    for (const [vm, { host }] of this.guests) {
      const tags = tagsOf(vm);
      if (tags?.uid !== host.tags?.uid) host.retag(tags, 'tenure');
    }
  }

  private vmOf({ id }: Host) {
    return this.one.vms.get(Number(id))!;
  }
}

function tagsOf(vm: Vm): Tags | undefined {
  const [installation, uid = '', name = ''] = Object.values(TAGS).map((key) => vm.single(key));
  return installation ? { installation, uid, name } : undefined;
}

function setTags(vm: Vm, tags: Tags | undefined) {
  for (const [field, key] of Object.entries(TAGS)) {
    vm.userTemplate = vm.userTemplate.filter(([name]) => name !== key);
    if (tags) vm.userTemplate.push([key, tags[field as keyof Tags]]);
  }
}
