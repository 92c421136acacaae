import { isDeepStrictEqual } from 'node:util';
import { inUseIn } from '../../model/addresses/in-use';
import type { AddressState } from '../../model/stored/addresses';
import type { ProviderReport } from '../../model/stored/providers';
import type { ConfiguredProvider } from '../../providers/runtime/configured-provider';
import type { Store } from '../../store';
import { ProviderSurvey } from '../addresses/survey';

type ByAccount = ProviderReport['unleasedAddresses'];

/** A survey reads all of a platform's instances, so a slow one gets a longer rest. */
const REST = { leastMs: 40_000, timesItsLength: 10 };
/** All of a process's watchers go by one read of the address pools for this long. */
const POOLS_GOOD_FOR_MS = 30_000;

/**
 * Keeps track, for a provider's watcher, of the address pools' addresses that its instances have without a lease. A lease
 * goes by these while the provider gives no answer, or while its credentials open another account.
 */
export class UnleasedAddresses {
  private readonly survey: ProviderSurvey;
  /** What the latest survey has found. */
  private found?: { account: string; addresses: string[] };
  /** The stored addresses as this process has last seen them, and what it has made of them. */
  private expected?: ByAccount[];
  private last?: { situation: string; againAt: number };
  private isBusy = false;

  constructor(
    provider: ConfiguredProvider,
    private readonly store: Store,
  ) {
    this.survey = new ProviderSurvey(provider, store);
  }

  /** Begins a survey if one is due. Nobody waits for it, so that it delays no news of a machine's instance. */
  look(orphanAddresses: ProviderReport['orphanAddresses']): void {
    if (this.isBusy) return;
    this.isBusy = true;
    void this.surveyIfDue(orphanAddresses)
      // What is known stays, and the next round tries again.
      .catch(() => {})
      .finally(() => (this.isBusy = false));
  }

  /**
   * An account keeps an address until a survey of that same account lacks it, or a survey of another has it. New
   * credentials can give the same instances another account's name for good.
   */
  updated(known: ByAccount): ByAccount {
    // The watcher has run in another process meanwhile, whose survey is the later one.
    if (this.expected?.every((each) => !isDeepStrictEqual(each, known))) this.found = this.last = undefined;
    const all = new Map(Object.entries(known ?? {}));
    if (this.found) {
      const listed = new Set(this.found.addresses);
      for (const [account, addresses] of all) {
        all.set(
          account,
          addresses.filter((address) => !listed.has(address)),
        );
      }
      all.set(this.found.account, this.found.addresses);
    }
    const entries = [...all].filter(([, addresses]) => addresses.length > 0);
    const updated = entries.length > 0 ? Object.fromEntries(entries) : undefined;
    this.expected = [known, updated];
    return updated;
  }

  private async surveyIfDue(orphanAddresses: ProviderReport['orphanAddresses']): Promise<void> {
    const { addresses, clock } = this.store;
    const state = await addresses.recent(POOLS_GOOD_FOR_MS);
    if (state.pools.length === 0) return;
    const situation = JSON.stringify([state.pools.map(({ spec }) => spec.ranges), orphanAddresses]);
    const began = clock.now();
    if (situation === this.last?.situation && began < this.last.againAt) return;
    await this.read(state);
    const restMs = Math.max(REST.leastMs, REST.timesItsLength * (clock.now() - began));
    this.last = { situation, againAt: began + restMs };
  }

  private async read(before: AddressState): Promise<void> {
    const { holders, account } = await this.survey.nextWithAccount(0);
    const after = await this.store.addresses.poll.next(0);
    // A lease may have begun or ended during the survey, and each change to a report costs history.
    const state = { ...after, leases: [...before.leases, ...after.leases] };
    const inUse = after.pools.flatMap(({ metadata }) => inUseIn(state, metadata.name, holders).inUse ?? []);
    this.found = { account: account!, addresses: inUse.sort() };
  }
}
