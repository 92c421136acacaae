import { Link } from '../../../kernel/link';
import type { Random } from '../../../kernel/random';
import { plugIns } from '../../../substitutes/plug-ins';
import type { World } from '../..';
import { type Agent, Host } from '../../host';
import type { Network } from '../network';
import { type Console, type Flaw, type ForeignHost, Platform } from '../platform';
import { plugInFor } from './plug-in';
import { drawTraits, type Traits } from './traits';
import { Vm, type VmFields } from './vm';

const FLAWS = { noAddress: { network: 'no-dhcp' }, rejected: { image: 'missing' }, noRoom: { size: 'huge' } };

/** A platform of VMs that is quick to simulate. Tenure reaches it through a plug-in. */
export class Cloud extends Platform {
  readonly link = new Link(30);
  readonly weight = 10;
  readonly traits;
  readonly features;
  /** By ID. The first has the leftover disks too. */
  readonly vms = new Map<string, Vm>();
  readonly deleted = new Map<string, Vm>();
  /** The ID of the VM that was made with each idempotency token. */
  readonly tokens = new Map<string, string>();
  /** The way to the account that has the VMs, which is away while Tenure's credentials open another. */
  readonly account = new Link();
  private made = 0;

  readonly console: Console = {
    stop: (host, by) => this.vmOf(host).stop(by),
    start: (host) => host.boots > 0 && this.vmOf(host).start('person'),
    reboot: (host, by) => this.vmOf(host).reboot(by),
    delete: (host, by) => this.vmOf(host).delete(by),
    protect: (host, isProtected) => (this.vmOf(host).isProtected = isProtected),
    retag: (host, tags) => host.retag(tags, 'person'),
  };

  constructor(world: World, name: string, network: Network, random: Random, traits?: Partial<Traits>) {
    super(world, name, network);
    this.traits = { ...drawTraits(random), ...traits };
    this.features = {
      staticAddresses: true,
      adoption: true,
      reboot: true,
      log: this.traits.keepsConsoles,
      cloudController: this.traits.cloudController,
      userDataForm: 'cloud-init' as const,
    };
    plugIns.set(name, plugInFor(this) as never);
    world.config.providers[name] = { type: 'plugin', module: name, concurrency: random.pick([2, 8, 8, 32]) };
  }

  /** Tenure's credentials open an empty account for now. */
  get opensOtherAccount() {
    return this.account.state !== 'up';
  }

  set opensOtherAccount(isOther) {
    this.account.set(isOther ? 'refusing' : 'up');
  }

  instance(random: Random, zone?: string) {
    return zone ? { zone } : { image: random.pick(['debian', 'ubuntu']), zone: random.pick(this.zones) };
  }

  flawedInstance(flaw: Flaw) {
    return FLAWS[flaw];
  }

  makeForeignHost({ name, zone, address, tags, userData }: ForeignHost) {
    if (this.rivalFor(name)) return undefined;
    const vm = this.add(name, { zone }, 'person', address);
    Object.assign(vm.host, { tags, userData });
    vm.run('person');
    return vm.host;
  }

  remainsOf(uid: string) {
    return [...this.vms.values()]
      .filter(({ host }) => host.tags?.uid === uid && host.tags.installation === this.world.installation)
      .map(({ host: { id }, state }) => ({
        id,
        what: `${state === 'leftoverDisk' ? 'the disk of ' : ''}VM ${id}`,
      }));
  }

  override setFull(zone: string, isFull: boolean) {
    super.setFull(zone, isFull);
    for (const vm of this.vms.values()) if (vm.isWaitingForRoom) vm.schedule('tenure');
  }

  add(name: string, fields: VmFields, by: Agent, staticAddress?: string) {
    const id = `i-${++this.made}`;
    const host = new Host(this.world, this.name, id, name, fields.zone ?? this.zones[0]!, by);
    if (this.traits.cloudController) host.providerId = `${this.name}://${host.zone}/${id}`;
    const vm = new Vm(this, host, fields, staticAddress);
    this.vms.set(id, vm);
    return vm;
  }

  vmOf({ id }: Host) {
    return this.vms.get(id) ?? this.deleted.get(id)!;
  }

  /** The VM that keeps another from having this name. */
  rivalFor(name: string) {
    if (!this.traits.hasUniqueNames) return undefined;
    return [...this.vms.values()].find(({ host }) => host.name === name && !host.isDestroyed);
  }

  hasRoomFor({ size, zone = this.zones[0]! }: VmFields) {
    return size !== 'huge' && !this.fullZones.has(zone);
  }
}
