import type { Notice } from '../../../../../model/machine/schema';
import type { Proof, ProviderState } from '../../../../../providers/interface';
import { kernel, NO_FRAME } from '../../../kernel';
import type { Timer } from '../../../kernel/timers';
import type { Agent, Host } from '../../host';
import type { Cloud } from '.';

export interface VmFields {
  image?: string;
  zone?: string;
  size?: string;
  network?: string;
}

/** The cloud's record of a VM, which moves its host. */
export class Vm {
  state: ProviderState = 'neverStarted';
  visibleAt = 0;
  goneAt = Infinity;
  isProtected = false;
  isWaitingForRoom = false;
  /** The cloud has lost touch with its hypervisor, and shows it as stopped, whatever it does. */
  isOutOfSight = false;
  notice?: Notice;
  private next?: Timer;

  constructor(
    private readonly cloud: Cloud,
    readonly host: Host,
    readonly fields: VmFields,
    readonly staticAddress?: string,
  ) {
    if (staticAddress) host.addresses = [staticAddress];
  }

  /** Whether it is not on its way out. */
  get isLive() {
    return !['terminating', 'leftoverDisk', 'gone'].includes(this.state);
  }

  start(by: Agent) {
    if (this.state !== 'neverStarted' && this.state !== 'stopped') return;
    this.enter('starting');
    this.schedule(by);
  }

  /** Gives it a hypervisor, if it is starting and there is room. */
  schedule(by: Agent) {
    this.isWaitingForRoom = this.state === 'starting' && !this.cloud.hasRoomFor(this.fields);
    if (this.state === 'starting' && !this.isWaitingForRoom) this.later(() => this.run(by));
  }

  run(by: Agent) {
    const { host } = this;
    this.enter('running');
    if (host.addresses.length === 0 && this.fields.network !== 'no-dhcp') {
      host.addresses = [this.cloud.network.lease()];
    }
    host.boot(by);
  }

  stop(by: Agent) {
    if (this.state !== 'running') return;
    this.enter('stopped');
    this.host.powerOff(by);
  }

  reboot(by: Agent) {
    if (this.state !== 'running') return;
    this.host.powerOff(by);
    this.later(() => this.host.boot(by));
  }

  /** The guest runs on until the delete ends. One that fails has switched it off. */
  delete(by: Agent, proof?: Proof) {
    if (this.state === 'leftoverDisk') return this.vanish();
    if (!this.isLive) return;
    const { cloud, host } = this;
    this.enter('terminating');
    host.condemn(by, proof);
    this.later(() => {
      if (by === 'tenure' && kernel.random.chance(cloud.faults.failedDeletes)) {
        this.enter('failed');
        return host.powerOff(by);
      }
      for (const address of host.addresses) cloud.network.release(address);
      if (host.tags && kernel.random.chance(cloud.traits.leftoverDisks)) this.enter('leftoverDisk');
      else this.vanish();
      host.destroy(by);
    });
  }

  private vanish() {
    this.enter('gone');
    this.goneAt = kernel.now;
    this.cloud.vms.delete(this.host.id);
    this.cloud.deleted.set(this.host.id, this);
  }

  private enter(state: ProviderState) {
    this.next?.close();
    this.state = state;
    this.isWaitingForRoom = false;
    kernel.changed();
  }

  private later(run: () => void) {
    this.next?.close();
    this.next = kernel.after(this.cloud.transitionMs(), run, NO_FRAME);
  }
}
