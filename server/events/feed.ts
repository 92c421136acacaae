import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
import { SharedPoll } from '../../io/shared-poll';
import { type Change, isUnreadable, type Kind, type Resources } from '../../model/kinds/events';
import type { Machine } from '../../model/machine/schema';
import type { MachineRecord } from '../../model/stored/machine';
import type { Overview, UnreadableRecord } from '../../store/overview';
import type { Backend } from '../backend';
import { presentMachine, presentOwner } from '../kinds/present';
import { withUserDataDrift } from '../pools/user-data-drift';
import { presentHosts, presentProviders } from '../providers/present';

/**
 * Everything that exists at one moment, by kind and key. An unchanged item is the same object as in the previous
 * snapshot.
 */
export interface Snapshot {
  items: Map<string, Change>;
  /** The final state of the machines that have been deleted since the previous snapshot. */
  departed: Map<string, Change>;
  /** These exist too. */
  unreadable: UnreadableRecord[];
}

const INTERVAL_MS = 1_000;
/** If the previous snapshot is older than this, no viewer has seen it. */
const STALE_MS = 30_000;

/** Polls Temporal once for all viewers, and not at all while there are none. */
export class Feed {
  private readonly poll: SharedPoll<Snapshot>;
  private readonly presented = new WeakMap<MachineRecord, Machine>();
  private last = { at: 0, items: new Map<string, Change>() };

  constructor(private readonly backend: Backend) {
    this.poll = new SharedPoll(() => this.read(), backend.clock);
  }

  next(): Promise<Snapshot> {
    return this.poll.next(INTERVAL_MS);
  }

  private async read(): Promise<Snapshot> {
    const items = new Map<string, Change>();
    const overview = await this.backend.use((store) => store.overview({ isForUser: true }));
    const pools = await Promise.all(
      overview.pools.map((pool) =>
        withUserDataDrift(pool, async () => overview.machines, this.backend.secrets),
      ),
    );
    for (const change of this.changesIn({ ...overview, pools })) {
      const id = `${change.kind}/${change.key}`;
      const before = this.last.items.get(id);
      items.set(
        id,
        before && (before.item === change.item || isDeepStrictEqual(before.item, change.item))
          ? before
          : change,
      );
    }

    const departed = new Map<string, Change>();
    const limit = pLimit(4);
    const gone =
      this.backend.clock.now() - this.last.at < STALE_MS
        ? [...this.last.items].filter(([id]) => !items.has(id))
        : [];
    await Promise.allSettled(
      gone.map(async ([id, { kind, key, item }]) => {
        if (kind !== 'machine') return;
        const record = await limit(() =>
          this.backend.use(({ machines }) => machines.readDeleted(item.metadata.name, key)),
        );
        if (record) {
          departed.set(id, { type: 'removed', kind, key, item: presentMachine(this.backend, record) });
        }
      }),
    );
    this.last = { at: this.backend.clock.now(), items };
    return { items, departed, unreadable: overview.unreadable };
  }

  private changesIn({ machines, pools, clusters, claims, reports, unreadable }: Overview): Change[] {
    const { backend, presented } = this;
    const change = (kind: Kind, key: string, item: Resources[Kind]): Change =>
      ({ type: 'changed', kind, key, item }) as Change;
    const configured = [
      ...presentProviders(backend, reports).map((each) => change('provider', each.name, each)),
      ...presentHosts(backend, claims).map((each) => change('host', `${each.provider}/${each.name}`, each)),
    ];
    return [
      // Without its record, a host would be shown as free, and a provider as not checked yet.
      ...configured.filter((each) => !isUnreadable(each, unreadable)),
      ...reports
        .flatMap(({ orphans }) => orphans)
        .map((each) => change('orphan', `${each.provider}/${each.instanceId}`, each)),
      ...clusters.map((each) => change('cluster', each.metadata.uid, presentOwner('Cluster', each))),
      ...pools.map((each) => change('pool', each.metadata.uid, presentOwner('Pool', each))),
      ...machines.map((record) => {
        if (!presented.has(record)) presented.set(record, presentMachine(backend, record));
        return change('machine', record.metadata.uid, presented.get(record)!);
      }),
    ];
  }
}
