import pLimit from 'p-limit';
import type { Subject } from '../model/subject';
import { count, shortened, someOf } from '../model/text';
import { SharedPoll } from '../store/shared-poll';
import { guarded, type GuardedProvider } from './gate';
import { callLimit } from './providers/call-limit';
import { type CallObserver, measured } from './providers/measured';
import type { Instance, ProviderContext } from './providers/provider';
import { PROVIDER_TYPES, type ProviderSettings } from './providers/types';

/** A provider's instances by machine UID. */
export type Inventory = Map<string, Instance[]>;

/** A configured provider, with what all its machines share in one process, and the rules for believing it. */
export class Platform {
  readonly inventory: SharedPoll<Inventory>;
  /** Machines that wait for their joins take turns at reading their consoles. */
  readonly consoleTurn = pLimit(1);
  /** The UIDs of the machines whose instances the watcher could not look up in its last round. */
  unreadable = new Set<string>();
  private readonly scopes: SharedPoll<string>;
  private readonly busy = new Set<string>();
  private readonly failed = new Set<string>();

  constructor(
    readonly name: string,
    readonly settings: ProviderSettings,
    readonly provider: GuardedProvider,
  ) {
    this.scopes = new SharedPoll(() => provider.scope());
    this.inventory = new SharedPoll(async () => {
      const inventory: Inventory = new Map();
      for (const instance of await provider.list()) {
        inventory.set(instance.uid, [...(inventory.get(instance.uid) ?? []), instance]);
      }
      return inventory;
    });
  }

  /** Works on an instance without holding up the watcher's round, once at a time. Returns whether the last try failed. */
  inBackground(instanceId: string, work: () => Promise<void>): boolean {
    const failed = this.failed.has(instanceId);
    if (this.busy.has(instanceId)) return failed;
    this.busy.add(instanceId);
    void work()
      .then(
        () => this.failed.delete(instanceId),
        () => this.failed.add(instanceId),
      )
      .finally(() => this.busy.delete(instanceId));
    return failed;
  }

  /** An instance that has been made for this UID, from a list that begins now. One that has booted comes first. */
  async find(uid: string, pauseMs: number): Promise<Instance | undefined> {
    const listed = ((await this.inventory.next(pauseMs)).get(uid) ?? []).filter(
      ({ state }) => state !== 'remnant',
    );
    return listed.find(({ state }) => state !== 'held') ?? listed[0];
  }

  /** A sentence, if instances carry the tag of another installation. */
  async describeOtherInstallations(): Promise<string> {
    const tags = (await this.provider.otherInstallations?.()) ?? [];
    const distinct = [...new Set(tags)].map((tag) => shortened(tag, 40));
    return tags.length === 0
      ? ''
      : `The tag of another installation (${someOf(distinct, 3)}) is on ${count(tags.length, 'instance')}, which Tenure leaves alone. If those are yours, Tenure now uses another Temporal namespace or data folder than when it made them.`;
  }

  scope(): Promise<string> {
    return this.scopes.next(0);
  }

  async assertScope({ scope }: Pick<Subject, 'scope'>): Promise<void> {
    const now = await this.scope();
    if (scope === undefined || scope === now) return;
    throw new Error(
      `Provider ${this.name} was ${scope} when the machine was created, and is now ${now}. Tenure draws no conclusion from what it does not find there: restore the provider's configuration.`,
    );
  }

  /**
   * Looks directly at the machine's instance. Finding no trace of it counts as `vanished` only in the
   * account where it was made, and once reads have had time to catch up. An instance can get a new ID,
   * as when a VM is registered again, and is then found by its UID.
   */
  async lookUp(subject: Subject): Promise<Instance | 'vanished' | 'unseen'> {
    const { id, createdAt } = subject.instance!;
    const overdue = Date.now() - createdAt >= this.provider.readLagMs;
    const instance = await this.provider.get(subject.uid, id);
    if (instance) return instance;
    await this.assertScope(subject);
    if (!overdue) return 'unseen';
    const listed = (await this.inventory.next(0)).get(subject.uid) ?? [];
    return (
      listed.find((other) => other.id !== id && !['held', 'remnant'].includes(other.state)) ?? 'vanished'
    );
  }
}

export function isGone(found: Instance | 'vanished' | 'unseen'): boolean {
  return typeof found === 'string'
    ? found === 'vanished'
    : found.state === 'gone' || found.state === 'remnant';
}

/** The providers of the configuration. */
export class Platforms {
  private constructor(readonly byName: Map<string, Platform>) {}

  static async open(
    providers: Record<string, ProviderSettings>,
    shared: Omit<ProviderContext, 'name' | 'limited'>,
    observerOf: (name: string) => CallObserver = () => () => {},
  ): Promise<Platforms> {
    const opening = Object.entries(providers).map(async ([name, settings]) => {
      const context = { ...shared, name, limited: callLimit(settings.concurrency) };
      const provider = await PROVIDER_TYPES[settings.type]!.open(settings, context);
      return [name, new Platform(name, settings, guarded(measured(provider, observerOf(name))))] as const;
    });
    return new Platforms(new Map(await Promise.all(opening)));
  }

  get(name: string): Platform {
    const platform = this.byName.get(name);
    if (platform) return platform;
    throw new Error(
      `Provider ${name} is no longer in the configuration. Tenure leaves its instances alone until it is put back.`,
    );
  }
}
