import { isDeepStrictEqual } from 'node:util';
import { sleep } from '@temporalio/activity';
import { sentenceOf } from '../../model/problem';
import { orphanAddressesIn, type ProviderReport } from '../../model/provider';
import { runsWithFailover } from '../runtime/context';
import type { Services } from '../services';
import { OutageNotifier } from './outages';
import { ProviderSync, type SyncResult } from './sync';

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

export function watcherActivities(services: Services): WatcherActivities {
  const { providers, store, watcherFailoverMs: failoverMs } = services;
  const notes = new Map<string, { note: string; until: number }>();
  const syncs = new Map<string, ProviderSync>();
  const outages = new OutageNotifier(store);
  const lastSync = new Map<string, number>();

  /**
   * If a provider has no machines, instances with another tag may be this user's, from before their Temporal database
   * was lost.
   */
  async function noteOnOtherInstallations(name: string): Promise<string> {
    if ((notes.get(name)?.until ?? 0) < Date.now()) {
      const note = await providers
        .get(name)
        .describeOtherInstallations()
        .catch(() => '');
      notes.set(name, { note, until: Date.now() + OTHER_INSTALLATIONS_EVERY_MS });
    }
    return notes.get(name)!.note;
  }

  async function syncWhenDue(
    name: string,
    known: ProviderReport | undefined,
  ): Promise<ProviderReport | null> {
    const definition = providers.byName.get(name)?.definition;
    const dueAt = (lastSync.get(name) ?? 0) + (definition?.watchIntervalMs ?? UNCONFIGURED_INTERVAL_MS);
    await sleep(Math.max(0, dueAt - Date.now()));
    lastSync.set(name, Date.now());

    const machines = await store.fleet.machines({ provider: name });
    if (!definition && machines.length === 0) return null;
    let result: SyncResult;
    let hasListed = true;
    try {
      if (!syncs.has(name)) syncs.set(name, new ProviderSync(providers.get(name), services));
      result = await syncs.get(name)!.run(machines);
    } catch (error) {
      result = {
        orphans: known?.orphans ?? [],
        orphanAddresses: orphanAddressesIn(known),
        error: sentenceOf(error),
      };
      hasListed = false;
    }
    await outages.afterList(name, hasListed);
    const { orphans, orphanAddresses } = result;
    const state = result.error ? 'Unreachable' : 'Ready';
    return {
      name,
      type: definition?.typeName ?? known?.type ?? '',
      state,
      message:
        result.error ?? result.warning ?? (machines.length === 0 ? await noteOnOtherInstallations(name) : ''),
      since: state === known?.state ? known.since : new Date().toISOString(),
      machines: machines.length,
      orphans,
      ...(definition?.type.staticAddresses && orphanAddresses && { orphanAddresses }),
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
