import type { UserDataForm } from '../../../../kubernetes/join/render';
import { kernel, MINUTE, SECOND } from '../../kernel';
import type { Link } from '../../kernel/link';
import type { Random } from '../../kernel/random';
import type { World } from '..';
import type { Agent, Host, Tags } from '../host';
import type { Network } from './network';

/** What Tenure can do with the platform's provider. */
export interface Features {
  staticAddresses: boolean;
  adoption: boolean;
  reboot: boolean;
  log: boolean;
  /** Its hosts have a `providerId`. */
  cloudController: boolean;
  userDataForm: UserDataForm;
}

/** Why an instance does not come up. */
export type Flaw = 'noAddress' | 'rejected' | 'noRoom';

export interface ForeignHost {
  name: string;
  zone?: string;
  /** A static address. Without it, the host gets one by DHCP. */
  address?: string;
  /** With this installation's, the host is an orphan. */
  tags?: Tags;
  userData?: string;
}

/** What a person can do to a host in the platform's own console. Each does nothing if the host's state allows none. */
export interface Console {
  stop(host: Host, by: Agent): void;
  start(host: Host): void;
  reboot(host: Host, by: Agent): void;
  delete?(host: Host, by: Agent): void;
  protect?(host: Host, isProtected: boolean): void;
  /** Ends whatever runs on a bare-metal host, and removes Tenure's mark. */
  clean?(host: Host): void;
  retag?(host: Host, tags: Tags | undefined): void;
}

/** One account on one platform, as it really is. */
export abstract class Platform {
  /** The way from Tenure to the platform's API. */
  abstract readonly link: Link;
  abstract readonly features: Features;
  abstract readonly console: Console;
  /** How many of the machines it should get, relative to the others, and how many it has room for. */
  abstract readonly weight: number;
  readonly capacity: number = Infinity;
  readonly zones = ['a', 'b', 'c'];
  /** How likely each is for one call or one instance, for now. */
  readonly faults = { throttled: 0, skippedInLists: 0, failedDeletes: 0 };
  /** The zones that have no room for a new instance. */
  protected readonly fullZones = new Set<string>();
  private readonly skippedAt = new WeakMap<object, number[]>();

  constructor(
    readonly world: World,
    /** The name of its provider in Tenure's configuration. */
    readonly name: string,
    readonly network: Network,
  ) {
    world.platforms.set(name, this);
  }

  /** How long a boot or a delete takes. Most are short, because each second of a wait has to be played. */
  transitionMs() {
    const { random } = kernel;
    const isSlow = random.chance(this.world.slowTransitions);
    return isSlow ? random.spread(2 * SECOND, 4 * MINUTE) : random.spread(50, 2 * SECOND);
  }

  get hosts() {
    return [...this.world.hosts].filter(({ provider }) => provider === this.name);
  }

  /** Valid fields for `spec.instance`. They can also be laid over those of another call, as a pool's zone does. */
  abstract instance(random: Random, zone?: string): Record<string, unknown>;

  /** Fields that the API accepts, and that never give a Running machine. Returns nothing if the platform has none. */
  abstract flawedInstance(flaw: Flaw): Record<string, unknown> | undefined;

  /** Makes a running host as a person would. Its `id` is its instance ID. Returns nothing if the platform refuses. */
  abstract makeForeignHost(wanted: ForeignHost): Host | undefined;

  /** Describes each thing that the platform still has for this machine, such as an instance or a disk. */
  abstract remainsOf(uid: string): { id: string; what: string }[];

  setFull(zone: string, isFull: boolean) {
    if (isFull) this.fullZones.add(zone);
    else this.fullZones.delete(zone);
  }

  /** Whether a list leaves this VM out. It does so as often as the contract of a provider allows, and no more. */
  skips(vm: object) {
    if (!kernel.random.chance(this.faults.skippedInLists)) return false;
    const recent = (this.skippedAt.get(vm) ?? []).filter((at) => kernel.now - at < MINUTE);
    if (recent.length === 3) return false;
    this.skippedAt.set(vm, [...recent, kernel.now]);
    return true;
  }

  /** Call it when a call of Tenure's arrives that concerns one machine. A list concerns none. */
  called(operation: string, uid: string | undefined) {
    if (uid) this.world.emit('platformCalled', this, operation, uid);
  }
}
