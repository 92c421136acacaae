import { LONGEST_PAUSE_MS, SharedPoll, sharedRead } from '../../io/shared-poll';
import { withTimeout } from '../../io/timeout';
import type { AddressHolder } from '../../model/addresses/in-use';
import { canonicalAddress } from '../../model/addresses/ranges';
import { asOwner } from '../../model/machine/record';
import { sentenceOf, TenureError } from '../../model/problem';
import { orphanAddressesIn, type ProviderReport } from '../../model/stored/providers';
import type { DiscoveredInstance } from '../../providers/interface';
import type { ConfiguredProvider, Providers } from '../../providers/runtime/configured-provider';
import { heldAddresses, mayHideAddress, showsNoAddress } from '../../providers/runtime/states';
import type { Store } from '../../store';

const OTHER_PROVIDER_MS = 10_000;
/**
 * A provider that has failed may be back since, and its last answer long out of date. So it still gets this long, which
 * includes the back-off before it is asked again.
 */
const FAILING_PROVIDER_MS = LONGEST_PAUSE_MS + 1_000;
/** After this time, an outage says nothing about the provider any more. */
const FAILING_FOR_MS = 60_000;

export interface Survey {
  holders: AddressHolder[];
  /** The orphans that may have any address, each as `provider/instance`. */
  unknown: string[];
  /** The account that was listed, if that was asked. Among several providers, it is that of the machine's own. */
  account?: string;
}

/**
 * Finds the addresses that instances have, on every provider and whatever the leases say. An orphan has no lease after a
 * restore, and an instance that was kept, or was never Tenure's, has no tags either.
 */
export class AddressSurvey {
  private readonly byProvider = new WeakMap<ConfiguredProvider, ProviderSurvey>();

  constructor(
    private readonly providers: Providers,
    private readonly store: Store,
  ) {}

  private get surveys(): ProviderSurvey[] {
    return [...this.providers.byName.values()].map((provider) => {
      if (!this.byProvider.has(provider)) {
        this.byProvider.set(provider, new ProviderSurvey(provider, this.store));
      }
      return this.byProvider.get(provider)!;
    });
  }

  /** `own` is the provider of the machine that asks. Throws if that gives no answer, or another has never given one. */
  async next(own: string, pauseMs: number): Promise<Survey> {
    const all = await Promise.all(
      this.surveys.map(async (survey) => {
        const isOwn = survey.provider.name === own;
        const found = await (isOwn ? survey.nextWithAccount(pauseMs) : survey.nextOrLast(pauseMs));
        return { ...found, holders: [...found.holders, ...(await survey.missingFrom(found))] };
      }),
    );
    return {
      holders: all.flatMap(({ holders }) => holders),
      unknown: all.flatMap(({ unknown }) => unknown),
      account: all.find(({ account }) => account !== undefined)?.account,
    };
  }
}

export class ProviderSurvey {
  private readonly poll: SharedPoll<Survey>;
  private readonly remembered: SharedPoll<Survey | undefined>;
  private readonly report: () => Promise<ProviderReport | undefined>;
  private last?: Survey;
  private failedAt = -Infinity;

  constructor(
    readonly provider: ConfiguredProvider,
    private readonly store: Store,
  ) {
    this.poll = new SharedPoll(() => this.read(), store.clock);
    this.remembered = new SharedPoll(() => this.recall(), store.clock);
    this.report = sharedRead(() => store.watchers.report(provider.name));
  }

  private get isFailing(): boolean {
    return this.store.clock.monotonic() - this.failedAt < FAILING_FOR_MS;
  }

  /** A list does not say which account it is of, so a provider that takes static addresses is asked before and after it. */
  async nextWithAccount(pauseMs: number): Promise<Survey> {
    const { provider } = this;
    if (!provider.type.staticAddresses) return this.poll.next(pauseMs);
    const account = await provider.accountId();
    const found = await this.poll.next(pauseMs);
    if (account === (await provider.accountId())) return { ...found, account };
    throw new Error(`The credentials of provider ${provider.name} have just come to open another account.`);
  }

  /**
   * What the watcher has seen, and this answer lacks. An instance does not end when its provider stops answering, or when
   * the credentials open another account. So only a list of its own account shows that its address is free.
   */
  async missingFrom(found: Survey): Promise<AddressHolder[]> {
    if (!this.provider.type.staticAddresses) return [];
    const report = await this.report().catch((error: unknown) => {
      // A report that cannot be read must not stop every lease while its provider answers.
      if (error instanceof TenureError && !this.isFailing) return undefined;
      throw error;
    });
    const listed = new Set(found.holders.flatMap(({ addresses }) => addresses.map(canonicalAddress)));
    const seen = Object.entries(report?.unleasedAddresses ?? {});
    if (seen.every(([, addresses]) => addresses.every((address) => listed.has(address)))) return [];
    const { account, holders } =
      found.account !== undefined || this.isFailing
        ? found
        : await withTimeout(this.nextWithAccount(0), OTHER_PROVIDER_MS, this.store.clock).catch(() => found);
    return [...holders, ...seen.flatMap(([its, addresses]) => (its === account ? [] : { addresses }))];
  }

  /** One provider's outage must not stop the creates on another, so its last answer counts while it gives none. */
  async nextOrLast(pauseMs: number): Promise<Survey> {
    const reading = this.nextOrCause(pauseMs);
    const answer = this.isFailing
      ? await withTimeout(reading, pauseMs + FAILING_PROVIDER_MS, this.store.clock).catch(
          async () => (await this.remembered.next(0)) ?? reading,
        )
      : await reading;
    if (typeof answer !== 'string') return answer;
    const last = await this.remembered.next(0);
    if (last) return last;
    throw new Error(
      `Tenure cannot tell which addresses the instances of provider ${this.provider.name} have. ${answer}`,
    );
  }

  /** One call that fails is no outage, so it asks until the provider's time is up. The poll backs off after each error. */
  private async nextOrCause(pauseMs: number): Promise<Survey | string> {
    const { clock } = this.store;
    const endsAt = clock.monotonic() + pauseMs + OTHER_PROVIDER_MS;
    let cause: string | undefined;
    for (let leftMs = pauseMs + OTHER_PROVIDER_MS; leftMs > 0; leftMs = endsAt - clock.monotonic()) {
      try {
        return await withTimeout(this.poll.next(cause === undefined ? pauseMs : 0), leftMs, clock);
      } catch (error) {
        cause ??= sentenceOf(error);
      }
    }
    this.failedAt = clock.monotonic();
    return cause!;
  }

  /** The watcher's report outlives this process, and may be newer than the last answer here. */
  private async recall(): Promise<Survey | undefined> {
    const { name, type } = this.provider;
    const holders = this.last?.holders ?? [this.hosts()];
    // Tenure cannot have given a static address to an instance of any other platform.
    if (!type.staticAddresses) return { holders, unknown: [] };
    const report = await this.report();
    const known = orphanAddressesIn(report);
    if (!report || !known) return this.last;
    return {
      holders: [
        ...holders,
        ...report.orphans.map(({ uid, instanceId }) => ({ uid, addresses: known[instanceId] ?? [] })),
      ],
      unknown: report.orphans.flatMap(({ instanceId }) => (known[instanceId] ? [] : `${name}/${instanceId}`)),
    };
  }

  private async read(): Promise<Survey> {
    const { provider } = this;
    const instances = await this.instances();
    const holders = instances.map((instance) => ({
      uid: instance.owner?.uid,
      addresses: heldAddresses(instance),
    }));
    const unknown: string[] = [];
    const hiding = provider.type.staticAddresses ? instances.filter(showsNoAddress) : [];
    const lookups = (await this.mayLackLease(hiding)).map(async (instance) => ({
      instance,
      // Anybody's instance may be switched off for good, so no lease waits to learn its address unless it is an orphan.
      addresses:
        mayHideAddress(instance) && (await this.isOrphan(instance))
          ? await provider.addressesOfOrphan(instance)
          : await provider.hiddenAddressesOf(instance.id),
    }));
    for (const { instance, addresses } of await Promise.all(lookups)) {
      if (addresses) holders.push({ uid: instance.owner?.uid, addresses });
      else unknown.push(`${provider.name}/${instance.id}`);
    }
    this.failedAt = -Infinity;
    return (this.last = { holders: [...holders, this.hosts()], unknown });
  }

  private async instances(): Promise<DiscoveredInstance[]> {
    const { type, driver, inventory } = this.provider;
    if (type.staticAddresses && driver.discover) return driver.discover();
    const listed = [...(await inventory.next(0)).values()].flat();
    return listed.map((instance) => ({ ...instance, owner: { uid: instance.uid, isOurs: true } }));
  }

  /**
   * A machine gives its address back when it finds its instance gone, which may only have lost its tags. One that adopts
   * its instance has no lease at first, and gets none if its provider shows no address. One that cannot be read may be either.
   */
  private async mayLackLease(instances: DiscoveredInstance[]): Promise<DiscoveredInstance[]> {
    if (!instances.some(({ owner }) => owner?.isOurs)) return instances;
    const leasing = new Set(
      (await this.store.fleet.view())
        .partly({ provider: this.provider.name })
        .readable.filter(
          ({ spec, status }) => !spec.adopt && status.phase !== 'Failed' && status.phase !== 'Deleting',
        )
        .map(({ metadata }) => metadata.uid),
    );
    return instances.filter(({ owner }) => !owner?.isOurs || !leasing.has(owner.uid));
  }

  /** The list of machines lags, so only a consistent read shows that there is none. */
  private async isOrphan({ owner, name }: DiscoveredInstance): Promise<boolean> {
    return Boolean(owner?.isOurs && !asOwner(await this.store.machines.readByUid(owner.uid, name)));
  }

  private hosts(): AddressHolder {
    return { addresses: this.provider.definition.hosts.map(({ address }) => address) };
  }
}
