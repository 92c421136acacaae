import { providersOf } from '../../model/pool/placements';
import type { Store } from '../../store';
import { providerChanged } from '../../workflows/messages/definitions';

/** One failed list may be chance. */
const FAILURES_OF_AN_OUTAGE = 2;

/** Tells the pools that span providers while one of those does not answer, so that they go on in their other zones. */
export class OutageNotifier {
  private readonly failures = new Map<string, number>();
  /** The providers that answer, and whose pools all know that. The pools are not listed for them. */
  private readonly settled = new Set<string>();

  private readonly quiet = new Set<string>();

  constructor(private readonly store: Store) {}

  async afterList(provider: string, succeeded: boolean): Promise<void> {
    const failures = succeeded ? 0 : (this.failures.get(provider) ?? 0) + 1;
    this.failures.set(provider, failures);
    if (succeeded ? this.settled.has(provider) : failures < FAILURES_OF_AN_OUTAGE) return;
    this.settled.delete(provider);

    const pools = await this.store.pools.list();
    const uninformed = pools.filter(({ spec, unreachable = [] }) => {
      const providers = providersOf(spec);
      return unreachable.includes(provider)
        ? succeeded
        : !succeeded && providers.length > 1 && providers.includes(provider);
    });
    for (const { metadata } of uninformed) {
      await this.store.pools.signal(metadata.name, providerChanged, provider, succeeded);
    }
    // The list of pools lags, so it is read again until it has shown nothing to do twice in a row.
    if (!succeeded || uninformed.length > 0) this.quiet.delete(provider);
    else if (this.quiet.has(provider)) this.settled.add(provider);
    else this.quiet.add(provider);
  }
}
