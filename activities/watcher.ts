import { isDeepStrictEqual } from 'node:util';
import { sleep } from '@temporalio/activity';
import { milliseconds } from '../model/duration';
import type { ProviderReport } from '../model/provider';
import type { Services } from '.';
import { runsWithFailover, sentenceOf } from './runtime';
import { type Findings, survey } from './survey';

export interface WatcherActivities {
  /** Surveys the provider once an interval, until the report changes. Null when there is nothing left to watch. */
  watchProvider(
    name: string,
    known: ProviderReport | undefined,
  ): Promise<(ProviderReport & { failoverMs?: number }) | null>;
}

/** Keeps a report within Temporal's limit on a payload. */
const ORPHANS_LISTED = 1_000;
const STRANGERS_EVERY_MS = 600_000;
const UNCONFIGURED_INTERVAL = '5s';

export function watcherActivities(services: Services): WatcherActivities {
  const { platforms, store, watcherFailoverMs: failoverMs } = services;
  const strangers = new Map<string, { note: string; until: number }>();
  const lastRound = new Map<string, number>();

  /** A provider without machines may belong to an installation that has lost its Temporal. */
  async function noteOnStrangers(name: string): Promise<string> {
    if ((strangers.get(name)?.until ?? 0) < Date.now()) {
      const note = await platforms
        .get(name)
        .describeOtherInstallations()
        .catch(() => '');
      strangers.set(name, { note, until: Date.now() + STRANGERS_EVERY_MS });
    }
    return strangers.get(name)!.note;
  }

  async function round(name: string, known: ProviderReport | undefined): Promise<ProviderReport | null> {
    const settings = platforms.byName.get(name)?.settings;
    const dueAt = (lastRound.get(name) ?? 0) + milliseconds(settings?.watchInterval ?? UNCONFIGURED_INTERVAL);
    await sleep(Math.max(0, dueAt - Date.now()));
    lastRound.set(name, Date.now());

    const machines = await store.fleet.machines({ provider: name });
    if (!settings && machines.length === 0) return null;
    let findings: Findings;
    try {
      findings = await survey(platforms.get(name), services, machines);
    } catch (error) {
      findings = { orphans: known?.orphans ?? [], trouble: sentenceOf(error) };
    }
    const state = findings.trouble ? 'Unreachable' : 'Ready';
    return {
      name,
      type: settings?.type ?? known?.type ?? '',
      state,
      message: findings.trouble ?? (machines.length === 0 ? await noteOnStrangers(name) : ''),
      since: state === known?.state ? known.since : new Date().toISOString(),
      machines: machines.length,
      orphans: findings.orphans.slice(0, ORPHANS_LISTED),
    };
  }

  return {
    async watchProvider(name, known) {
      for (;;) {
        const report = await round(name, known);
        if (!isDeepStrictEqual(report, known) || !runsWithFailover(failoverMs)) {
          return report && { ...report, failoverMs };
        }
      }
    },
  };
}
