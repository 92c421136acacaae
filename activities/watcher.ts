import { isDeepStrictEqual } from 'node:util';
import { sleep } from '@temporalio/activity';
import { milliseconds } from '../model/duration';
import type { Orphan, ProviderReport } from '../model/provider';
import type { Dependencies } from '.';
import { sentenceOf } from './runtime';
import { fateOf, type Findings, survey } from './survey';

export interface WatcherActivities {
  /** Surveys the provider once an interval, until the report changes. Null when there is nothing left to watch. */
  watchProvider(name: string, known: ProviderReport | undefined): Promise<ProviderReport | null>;
  destroyOrphan(orphan: Orphan): Promise<void>;
}

/** Keeps a report within Temporal's limit on a payload. */
const ORPHANS_LISTED = 1_000;
const UNCONFIGURED_INTERVAL = '5s';

export function watcherActivities(dependencies: Dependencies): WatcherActivities {
  const { platforms, store } = dependencies;
  const lastRound = new Map<string, number>();

  async function round(name: string, known: ProviderReport | undefined): Promise<ProviderReport | null> {
    const settings = platforms.byName.get(name)?.settings;
    const dueAt = (lastRound.get(name) ?? 0) + milliseconds(settings?.watchInterval ?? UNCONFIGURED_INTERVAL);
    await sleep(Math.max(0, dueAt - Date.now()));
    lastRound.set(name, Date.now());

    const machines = await store.fleet.machines({ provider: name });
    if (!settings && machines.length === 0) return null;
    let findings: Findings;
    try {
      findings = await survey(platforms.get(name), dependencies, machines);
    } catch (error) {
      findings = { orphans: known?.orphans ?? [], trouble: sentenceOf(error) };
    }
    const state = findings.trouble ? 'Unreachable' : 'Ready';
    return {
      name,
      type: settings?.type ?? known?.type ?? '',
      state,
      message: findings.trouble ?? '',
      since: state === known?.state ? known.since : new Date().toISOString(),
      machines: machines.length,
      orphans: findings.orphans.slice(0, ORPHANS_LISTED),
    };
  }

  return {
    async destroyOrphan({ provider: providerName, instanceId, name, uid }) {
      const { provider } = platforms.get(providerName);
      for (; ; await sleep(1_000)) {
        const instance = await provider.get(uid, instanceId);
        // The operator saw a report, which may be old by now.
        if (
          !instance ||
          instance.state === 'gone' ||
          fateOf(instance, await store.machines.read(name, uid)) === 'keep'
        ) {
          return;
        }
        if (instance.state !== 'terminating') await provider.destroy(instance);
      }
    },

    async watchProvider(name, known) {
      for (;;) {
        const report = await round(name, known);
        if (!isDeepStrictEqual(report, known)) return report;
      }
    },
  };
}
