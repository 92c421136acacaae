import { inUseIn } from '../../model/addresses/in-use';
import type { AddressState } from '../../model/stored/addresses';
import type { ProviderReport } from '../../model/stored/providers';
import type { ConfiguredProvider } from '../../providers/runtime/configured-provider';
import type { Store } from '../../store';
import { ProviderSurvey } from '../addresses/survey';

/** A survey reads all of a platform's instances, so a slow one gets a longer rest. */
const REST = { leastMs: 40_000, timesItsLength: 10 };

/**
 * Keeps track, for a provider's watcher, of the address pools' addresses that its instances have without a lease. A lease
 * goes by these while the provider gives no answer, or while its credentials open another account.
 */
export class UnleasedAddresses {
  private readonly survey: ProviderSurvey;
  /** What the latest survey of each account has found. */
  private readonly found = new Map<string, string[]>();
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
    const { addresses, clock } = this.store;
    const state = addresses.lastRead;
    if (this.isBusy || !state?.pools.length) return;
    const situation = JSON.stringify([state.pools.map(({ spec }) => spec.ranges), orphanAddresses]);
    const began = clock.now();
    if (situation === this.last?.situation && began < this.last.againAt) return;
    this.isBusy = true;
    void this.read(state)
      .then(
        () => {
          const restMs = Math.max(REST.leastMs, REST.timesItsLength * (clock.now() - began));
          this.last = { situation, againAt: began + restMs };
        },
        // What is known stays, and the next round tries again.
        () => {},
      )
      .finally(() => (this.isBusy = false));
  }

  /** An account keeps its addresses until a survey of that same account lacks them. */
  updated(known: ProviderReport['unleasedAddresses']): ProviderReport['unleasedAddresses'] {
    const all = new Map([...Object.entries(known ?? {}), ...this.found]);
    const entries = [...all].filter(([, addresses]) => addresses.length > 0);
    return entries.length > 0 ? Object.fromEntries(entries) : undefined;
  }

  private async read(before: AddressState): Promise<void> {
    const { holders, account } = await this.survey.nextWithAccount(0);
    const after = await this.store.addresses.poll.next(0);
    // A lease may have begun or ended during the survey, and each change to a report costs history.
    const state = { ...after, leases: [...before.leases, ...after.leases] };
    const inUse = after.pools.flatMap(({ metadata }) => inUseIn(state, metadata.name, holders).inUse ?? []);
    this.found.set(account!, inUse.sort());
  }
}
