import { isDeepStrictEqual } from 'node:util';
import { expiringMap } from '../../io/expiring-map';
import { sentenceOf } from '../../model/problem';
import { orphanAddressesIn, type ProviderReport } from '../../model/stored/providers';
import type { ConfiguredProvider } from '../../providers/runtime/configured-provider';
import { runsWithFailover } from '../runtime/context';
import { sleep } from '../runtime/sleep';
import type { Services } from '../services';
import { OutageNotifier } from './outages';
import { ProviderSync, type SyncResult } from './sync';
import { UnleasedAddresses } from './unleased-addresses';

export interface WatcherActivities {
  /**
   * Syncs the provider once an interval, and returns when its report changes. Returns null when there is nothing left
   * to watch.
   */
  watchProvider(
    name: string,
    known: ProviderReport | undefined,
  ): Promise<(ProviderReport & { failoverMs?: number }) | null>;
}

const OTHER_INSTALLATIONS_EVERY_MS = 600_000;
/** For a provider that has left the configuration, and still has machines. */
const UNCONFIGURED_INTERVAL_MS = 5_000;
const NOTICES_CHANGE_MS = 1_000;

export function watcherActivities(services: Services): WatcherActivities {
  const { providers, store, watcherFailoverMs: failoverMs } = services;
  const notes = expiringMap<string>(OTHER_INSTALLATIONS_EVERY_MS, () => store.clock.now());
  const syncs = new WeakMap<ConfiguredProvider, ProviderSync>();
  const unleased = new WeakMap<ConfiguredProvider, UnleasedAddresses>();
  const outages = new OutageNotifier(store);
  const lastSync = new Map<string, { at: number; provider?: ConfiguredProvider }>();

  /**
   * If a provider has no machines, instances with another tag may be this user's, from before their Temporal database
   * was lost.
   */
  async function noteOnOtherInstallations(name: string): Promise<string> {
    const known = notes.get(name);
    if (known !== undefined) return known;
    const note = await providers
      .get(name)
      .describeOtherInstallations()
      .catch(() => '');
    notes.set(name, note);
    return note;
  }

  /** A provider whose settings have changed is due at once, however long its interval was. */
  async function untilDue(name: string): Promise<void> {
    const provider = providers.byName.get(name);
    const intervalMs = provider?.definition.watchIntervalMs ?? UNCONFIGURED_INTERVAL_MS;
    const last = lastSync.get(name);
    const dueAt = last && last.provider === provider ? last.at + intervalMs : 0;
    do await sleep(Math.max(0, Math.min(NOTICES_CHANGE_MS, dueAt - store.clock.now())), store.clock);
    while (store.clock.now() < dueAt && providers.byName.get(name) === provider);
  }

  async function syncWhenDue(
    name: string,
    known: ProviderReport | undefined,
  ): Promise<ProviderReport | null> {
    await untilDue(name);
    const provider = providers.byName.get(name);
    const definition = provider?.definition;
    if (lastSync.get(name)?.provider !== provider) notes.delete(name);
    lastSync.set(name, { at: store.clock.now(), provider });

    const own = (await store.fleet.view()).partly({ provider: name });
    const machines = own.readable.length + own.unreadable.length;
    if (!definition && machines === 0) return null;
    let result: SyncResult;
    let hasListed = true;
    try {
      const current = providers.get(name);
      if (!syncs.has(current)) syncs.set(current, new ProviderSync(current, services));
      result = await syncs.get(current)!.run(own);
    } catch (error) {
      result = {
        orphans: known?.orphans ?? [],
        orphanAddresses: orphanAddressesIn(known),
        orphanScope: known?.orphanScope,
        error: sentenceOf(error),
      };
      hasListed = false;
    }
    // The calls that a replaced provider has refused are no outage.
    if (providers.byName.get(name) !== provider) return syncWhenDue(name, known);
    await outages.afterList(name, hasListed);
    const { orphans, orphanAddresses, orphanScope } = result;
    if (provider?.type.staticAddresses && hasListed) {
      if (!unleased.has(provider)) unleased.set(provider, new UnleasedAddresses(provider, store));
      unleased.get(provider)!.look(orphanAddresses);
    }
    const surveys = provider && unleased.get(provider);
    const unleasedAddresses = surveys ? surveys.updated(known?.unleasedAddresses) : known?.unleasedAddresses;
    const state = result.error ? 'Unreachable' : 'Ready';
    return {
      name,
      type: definition?.typeName ?? known?.type ?? '',
      state,
      message: result.error ?? result.warning ?? (machines === 0 ? await noteOnOtherInstallations(name) : ''),
      since: state === known?.state ? known.since : new Date(store.clock.now()).toISOString(),
      machines,
      orphans,
      ...(orphanScope && { orphanScope }),
      ...(definition?.type.staticAddresses && orphanAddresses && { orphanAddresses }),
      ...(unleasedAddresses && { unleasedAddresses }),
    };
  }

  return {
    async watchProvider(name, known) {
      for (;;) {
        const report = await syncWhenDue(name, known);
        if (!isDeepStrictEqual(report, known) || !runsWithFailover(failoverMs)) {
          return report && { ...report, failoverMs };
        }
      }
    },
  };
}
