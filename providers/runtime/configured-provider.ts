import pLimit from 'p-limit';
import type { Clock } from '../../io/clock';
import { SharedPoll } from '../../io/shared-poll';
import { NoLog } from '../../model/errors';
import type { MachineRef } from '../../model/machine/ref';
import { count, shortened, someOf } from '../../model/text';
import type { Instance, ProviderContext, ProviderType } from '../interface';
import type { Recheck } from './call-limit';
import type { ProviderDefinition, ProviderDefinitions } from './definition';
import { type GuardedDriver, withoutDestroy } from './destroy';
import { type CallObserver, openDriver } from './driver';
import { heldAddresses, isInert, mayHideAddress } from './states';

type SharedContext = Omit<ProviderContext, 'name' | 'limited'> & { recheck?: Recheck };

/** A provider's instances by machine UID. */
export type Inventory = Map<string, Instance[]>;

/**
 * What a direct lookup has found. `vanished` means that the provider has no trace of the instance, and that this can be
 * believed. `unseen` means that the instance is so new that it may just not be visible yet.
 */
export type Lookup = Instance | 'vanished' | 'unseen';

export function isGone(found: Lookup): boolean {
  return typeof found === 'string'
    ? found === 'vanished'
    : found.state === 'gone' || found.state === 'leftoverDisk';
}

const QUICK_SECONDS = 0.5;
/** A list takes time for each instance, so a large fleet has fewer. Otherwise its waits would keep a core busy. */
const LIST_REST = { eachMs: 1, longestMs: 2_000 };
const MISSING_PAUSE_MS = 1_000;
/**
 * A provider may skip an instance in three lists. One more may go to another account unnoticed, if the credentials are
 * changed and put back between two checks.
 */
const SEARCH = { lists: 5, pauseMs: 250 };

/** One provider of the configuration, shared by all its machines in a process. It knows when its answers can be believed. */
export class ConfiguredProvider {
  readonly name: string;
  readonly type: ProviderType;
  /** One list serves every machine that is waiting. */
  readonly inventory: SharedPoll<Inventory>;
  /** The machines that are waiting for their joins read their consoles one after the other. */
  readonly consoleQueue = pLimit(1);
  private readonly accountIds: SharedPoll<string>;
  private lastAccountId?: string;
  /** The addresses that took a lookup of their own, by instance ID. They are undefined if even that has shown none. */
  private readonly readBack = new Map<string, string[] | undefined>();

  constructor(
    readonly definition: ProviderDefinition,
    readonly driver: GuardedDriver,
    /** How many seconds the latest call of each operation took. */
    private readonly durations: Map<string, number>,
    readonly clock: Clock,
  ) {
    this.name = definition.name;
    this.type = definition.type;
    this.accountIds = new SharedPoll(async () => (this.lastAccountId = await driver.accountId()), clock);
    this.inventory = new SharedPoll(
      async () => {
        const inventory: Inventory = new Map();
        for (const instance of await driver.list()) {
          inventory.set(instance.uid, [...(inventory.get(instance.uid) ?? []), instance]);
        }
        return inventory;
      },
      clock,
      ({ size }) => Math.min(LIST_REST.longestMs, LIST_REST.eachMs * size),
    );
  }

  /** Whether this process has called each of these operations, and the latest call of each was quick. */
  wasQuickAt(operations: string[]): boolean {
    return operations.every((operation) => (this.durations.get(operation) ?? Infinity) <= QUICK_SECONDS);
  }

  accountId(): Promise<string> {
    return this.accountIds.next(0);
  }

  /** Throws if the credentials now open another account than the one in which the machine was created. */
  async assertSameAccount(ref: MachineRef): Promise<void> {
    await this.accountOf(ref);
  }

  /**
   * The account to record for the machine. A create that has been moved from another Temporal runs again from the top,
   * and must not trade the account that may hold its instance for another.
   */
  async accountOf({ scope: recorded }: MachineRef): Promise<string> {
    const current = await this.accountId();
    if (recorded === undefined || recorded === current) return current;
    throw new Error(
      `Provider ${this.name} was ${recorded} when the machine was created, and is now ${current}. Tenure draws no conclusion from what it does not find there: restore the provider's configuration.`,
    );
  }

  /** Like {@link assertSameAccount}, and makes no call if the latest answer under these settings was that account. */
  async assertKnownAccount(ref: MachineRef): Promise<void> {
    if (ref.scope !== undefined && ref.scope !== this.lastAccountId) await this.assertSameAccount(ref);
  }

  /** Finds an instance with this UID in a list that begins after this call. It prefers one that has booted. */
  async find(uid: string, pauseMs: number): Promise<Instance | undefined> {
    const listed = (await this.inventory.next(pauseMs)).get(uid) ?? [];
    return (
      listed.find((instance) => !isInert(instance)) ?? listed.find(({ state }) => state === 'neverStarted')
    );
  }

  /** Like {@link find}, for an instance that may be running already. A list can skip it, so its absence takes several. */
  async findSurely(ref: MachineRef): Promise<Instance | undefined> {
    let onHold: Instance | undefined;
    for (let lists = 0; lists < SEARCH.lists; lists++) {
      const found = await this.find(ref.uid, SEARCH.pauseMs);
      if (found && !isInert(found)) return found;
      onHold ??= found;
      await this.assertSameAccount(ref);
    }
    return onHold;
  }

  /**
   * Finds the instances of a machine that has never learned an ID, so that there is nothing to look up. Finding none
   * counts only after several lists, in the account where the machine was created.
   */
  async search(ref: MachineRef): Promise<Instance[]> {
    for (let lists = 0; lists < SEARCH.lists; lists++) {
      const listed = (await this.inventory.next(SEARCH.pauseMs)).get(ref.uid);
      if (listed) return listed;
      await this.assertSameAccount(ref);
    }
    return [];
  }

  /**
   * Looks the machine's instance up by its ID. Finding nothing counts only in the account where the instance was created,
   * and only after reads have had time to catch up. An instance that has got a new ID, such as a VM that was registered
   * again, is found by its UID.
   */
  async lookUp(ref: MachineRef): Promise<Lookup> {
    const { id, createdAt } = ref.instance!;
    const shouldBeVisible = this.clock.now() - createdAt >= this.driver.readLagMs;
    const instance = await this.driver.get(ref.uid, id);
    if (instance) return instance;
    await this.assertSameAccount(ref);
    if (!shouldBeVisible) return 'unseen';
    const listed = (await this.inventory.next(0)).get(ref.uid) ?? [];
    // The first lookup may have gone to another account, if the credentials have changed back just after it. The list
    // cannot rule that out, because it can skip the instance.
    const again = await this.driver.get(ref.uid, id);
    return again ?? listed.find((other) => other.id !== id && !isInert(other)) ?? 'vanished';
  }

  /** Returns nothing if the orphan may have a static address, and nothing shows which. */
  async addressesOfOrphan(orphan: Omit<Instance, 'uid'>): Promise<string[] | undefined> {
    if (!mayHideAddress(orphan)) return heldAddresses(orphan);
    return this.readBack.get(orphan.id) ?? this.readAddressesBack(orphan.id);
  }

  /** Returns the addresses that only a lookup of this instance shows. A platform can have many, so each is asked once. */
  async hiddenAddressesOf(id: string): Promise<string[]> {
    return (this.readBack.has(id) ? this.readBack.get(id) : await this.readAddressesBack(id)) ?? [];
  }

  private async readAddressesBack(id: string): Promise<string[] | undefined> {
    const [found] = (await this.driver.discover?.(id)) ?? [];
    if (found) this.readBack.set(id, found.staticAddress === undefined ? undefined : heldAddresses(found));
    return this.readBack.get(id);
  }

  /** The end of what the machine's instance has printed, with any secrets still in it. Returns nothing if it has no instance. */
  async readOutput({ uid, instance: recorded }: MachineRef): Promise<string | undefined> {
    const { name, driver, definition } = this;
    if (definition.loadError) throw new Error(definition.loadError);
    if (!driver.log) {
      throw new NoLog(
        `Provider ${name} is of the type ${definition.typeName}, whose platform keeps no log of a console.`,
      );
    }
    const instance = recorded && (await driver.get(uid, recorded.id));
    return instance && !isGone(instance) ? driver.log(instance) : undefined;
  }

  /** Returns a sentence if some instances carry the tag of another installation. */
  async describeOtherInstallations(): Promise<string> {
    const tags = (await this.driver.otherInstallations?.()) ?? [];
    const distinct = [...new Set(tags)].map((tag) => shortened(tag, 40));
    return tags.length === 0
      ? ''
      : `The tag of another installation (${someOf(distinct, 3)}) is on ${count(tags.length, 'instance')}, which Tenure leaves alone. If those are yours, Tenure now uses another Temporal namespace or data folder than when it made them. If that data is lost, set installation in the configuration to the tag.`;
  }
}

/**
 * All the providers of the configuration. One whose settings change is replaced, and takes no more calls. So answers from
 * two platforms never add up to one conclusion. Whatever waits asks for its provider again at each poll.
 */
export class Providers {
  readonly byName = new Map<string, ConfiguredProvider>();
  /** The latest definition of each, which may still be being opened. */
  private wanted: ProviderDefinitions = new Map();

  private constructor(
    private readonly shared: SharedContext,
    private readonly observerOf?: (name: string) => CallObserver,
  ) {}

  static async open(
    definitions: ProviderDefinitions,
    shared: SharedContext,
    observerOf?: (name: string) => CallObserver,
  ): Promise<Providers> {
    const providers = new Providers(shared, observerOf);
    await providers.update(definitions);
    // They finish opening in any order, and are listed in that of the configuration.
    for (const name of definitions.keys()) {
      const provider = providers.byName.get(name);
      if (provider && providers.byName.delete(name)) providers.byName.set(name, provider);
    }
    return providers;
  }

  /** A provider whose definition is the same object as before is left as it is. */
  async update(definitions: ProviderDefinitions): Promise<void> {
    const changed = [...definitions.values()].filter((each) => each !== this.wanted.get(each.name));
    this.wanted = new Map(definitions);
    for (const name of this.byName.keys()) if (!definitions.has(name)) this.byName.delete(name);
    await Promise.all(changed.map((definition) => this.replace(definition)));
  }

  private async replace(definition: ProviderDefinition): Promise<void> {
    const { name } = definition;
    const [durations, observer] = [new Map<string, number>(), this.observerOf?.(name)];
    const observe: CallObserver = (operation, seconds, errorKind) => {
      durations.set(operation, seconds);
      observer?.(operation, seconds, errorKind);
    };
    const driver = await openDriver(definition, { ...this.shared, name }, observe, () => {
      if (this.get(name).definition !== definition) {
        throw new Error(`The configuration of provider ${name} has just changed.`);
      }
    });
    if (this.wanted.get(name) !== definition) return;
    this.byName.set(
      name,
      new ConfiguredProvider(definition, withoutDestroy(driver), durations, this.shared.clock),
    );
  }

  /** For a wait whose pace is set by the provider's list. Without a provider to list, it would spin. */
  async getOrPause(name: string): Promise<ConfiguredProvider> {
    if (!this.byName.has(name)) await this.shared.clock.sleep(MISSING_PAUSE_MS);
    return this.get(name);
  }

  get(name: string): ConfiguredProvider {
    const provider = this.byName.get(name);
    if (provider) return provider;
    throw new Error(
      `Provider ${name} is no longer in the configuration. Tenure leaves its instances alone until it is put back.`,
    );
  }
}
