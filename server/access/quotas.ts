// Holds requests to their quotas, also when several API processes take them at once.
import pLimit from 'p-limit';
import type { Clock } from '../../io/clock';
import { type Demand, demandOn, type Inventory, machinesInUse, quotaRefusal } from '../../model/access/quota';
import type { Quota, QuotaDemand, QuotaUsage } from '../../model/access/quota-schema';
import { includes } from '../../model/access/scope';
import { TenureError } from '../../model/problem';
import type { Reservation } from '../../model/stored/quotas';
import type { Store } from '../../store';
import type { LedgerPage } from '../../store/quota-ledger';

/** How the API reaches Temporal. */
type Use = <Result>(work: (store: Store) => Promise<Result>) => Promise<Result>;

/** A request that has waited this long for its turn has lost its caller, or soon will. */
const LONGEST_TURN_MS = 15_000;

export class Quotas {
  /** The requests of one process take turns, so that only those of different processes ever have to decide again. */
  private readonly inTurn = pLimit(1);

  constructor(
    private readonly use: Use,
    private readonly clock: Clock,
  ) {}

  async usage(quotas: Quota[] = []): Promise<QuotaUsage[]> {
    if (quotas.length === 0) return [];
    const inventory = await this.use(async (store) => inventoryOf(store, await store.quotas.newest()));
    return quotas.map((each) => ({ ...each, used: machinesInUse(each, inventory) }));
  }

  /** For a dry run. It refuses as the request would be refused, and otherwise says what that would take of each quota. */
  async preview(all: Quota[] | undefined, demand: Demand): Promise<{ quotas?: QuotaDemand[] }> {
    const quotas = covering(all, demand);
    if (quotas.length === 0) return {};
    return this.use(async (store) => ({
      quotas: await admit(store, await store.quotas.newest(), quotas, demand),
    }));
  }

  /**
   * Makes the change if every quota has room for it. A change that adds nothing is reserved too, because the pool may
   * have shrunk, and its room have been given away, by the time that it lands.
   */
  async within<Result>(
    all: Quota[] | undefined,
    demand: Demand,
    change: () => Promise<Result>,
  ): Promise<Result> {
    const quotas = covering(all, demand);
    if (quotas.length === 0) return change();
    const id = await this.reserve(quotas, demand);
    try {
      const result = await change();
      await this.settle(id);
      return result;
    } catch (error) {
      // After any other error the change may still land, so its reservation counts until it runs out.
      if (error instanceof TenureError && error.status < 500) await this.settle(id);
      throw error;
    }
  }

  private async reserve(quotas: Quota[], demand: Demand): Promise<string> {
    const [id, askedAt] = [this.clock.chance.uuid(), this.clock.monotonic()];
    await this.update(async (store, page) => {
      // The call that has written it may have been repeated, and then have found its own page.
      if (page.reservations.some((each) => each.id === id)) return undefined;
      if (this.clock.monotonic() - askedAt > LONGEST_TURN_MS) {
        throw new TenureError(429, 'Too many requests are waiting for their quotas. Try again.');
      }
      await admit(store, page, quotas, demand);
      return [...page.reservations, { ...demand, id, at: this.clock.now() }];
    });
    return id;
  }

  /** If this fails, the reservation runs out by itself. */
  private settle(id: string): Promise<void> {
    return this.update(async (_, { reservations }) =>
      reservations.some((each) => each.id === id && !each.isSettled)
        ? reservations.map((each) => (each.id === id ? { ...each, isSettled: true } : each))
        : undefined,
    ).catch(() => {});
  }

  private update(
    decide: (store: Store, page: LedgerPage) => Promise<Reservation[] | undefined>,
  ): Promise<void> {
    return this.inTurn(() =>
      this.use(async (store) => {
        for (;;) {
          const page = await store.quotas.newest();
          const next = await decide(store, page);
          if (!next || (await store.quotas.append(page, next))) return;
        }
      }),
    );
  }
}

/** Two grants can add up to the providers of a pool that neither of their quotas would count. */
function covering(quotas: Quota[] = [], { kind, name, place }: Demand): Quota[] {
  const whole = quotas.filter((each) => includes(each, place));
  const partial = quotas.find((each) =>
    place.providers.some((provider) => includes(each, { ...place, providers: [provider] })),
  );
  if (whole.length > 0 || !partial) return whole;
  throw new TenureError(
    403,
    `The quota of ${partial.of} cannot count the ${kind} ${name}, because it is for only some of its providers. Make a pool for each grant's providers.`,
  );
}

async function admit(
  store: Store,
  page: LedgerPage,
  quotas: Quota[],
  demand: Demand,
): Promise<QuotaDemand[]> {
  const inventory = await inventoryOf(store, page, demand);
  const demands = quotas.map((each) => demandOn(each, inventory, demand));
  const refusal = demands
    .map((each) => quotaRefusal(`the ${demand.kind} ${demand.name}`, each))
    .find(Boolean);
  if (refusal) throw new TenureError(403, refusal);
  return demands;
}

/** Lists lag, so whatever has been asked for lately is read by itself. The page must have been read before. */
async function inventoryOf(store: Store, { reservations }: LedgerPage, demand?: Demand): Promise<Inventory> {
  const recent = [...reservations, ...(demand ? [demand] : [])];
  const names = new Set(recent.flatMap(({ kind, name }) => (kind === 'pool' ? name : [])));
  const [listedPools, listed, readPools] = await Promise.all([
    store.pools.list(),
    store.fleet.machines(),
    Promise.all([...names].map((name) => store.pools.read(name))),
  ]);
  const uids = new Set(listed.map(({ metadata }) => metadata.uid));
  const unlisted = reservations.filter(({ uid, isSettled }) => uid && isSettled && !uids.has(uid));
  const read = await Promise.all(unlisted.map(({ name, uid }) => store.machines.read(name, uid)));
  return {
    pools: [
      ...listedPools.filter(({ metadata }) => !names.has(metadata.name)),
      ...readPools.flatMap((each) => each ?? []),
    ],
    machines: [...listed, ...read.flatMap((each) => each ?? [])],
    underWay: reservations.filter(({ isSettled }) => !isSettled),
  };
}
