import { canonicalJson } from '../../model/manifests/difference';
import type { Effects } from '../../model/manifests/preview';
import { TenureError } from '../../model/problem';
import type { ClusterRecord } from '../../model/stored/owners';
import { someOf } from '../../model/text';
import { closedUntil, neverMeets, nextOpening, type Windows } from '../../model/windows';
import type { Backend } from '../backend';

/** Refuses new windows for a cluster that never meet those of one of its pools. */
export async function assertWindowsMeet(
  backend: Backend,
  existing: ClusterRecord,
  windows: Windows,
  assumePools: string[] = [],
): Promise<void> {
  if (!windows?.length || canonicalJson(windows) === canonicalJson(existing.spec.windows)) return;
  const apart = (await backend.use(({ pools }) => pools.list()))
    .filter(({ spec, deletion }) => spec.template.cluster === existing.metadata.name && !deletion)
    .filter(({ metadata }) => !assumePools.includes(metadata.name))
    .filter(({ spec }) => !nextOpening([spec.windows, windows], backend.clock.now()))
    .map(({ metadata }) => metadata.name);
  if (apart.length === 0) return;
  throw TenureError.invalid([{ field: 'spec.windows', message: neverMeets(`the pool ${someOf(apart)}`) }]);
}

export const movesWindows = (before: ClusterRecord, after: ClusterRecord): boolean =>
  canonicalJson(before.spec.windows ?? []) !== canonicalJson(after.spec.windows ?? []);

/** Counts the machines that wait for a window, and that the cluster's new windows let its pools replace at once. */
export async function effectsOfWindows(
  backend: Backend,
  before: ClusterRecord,
  after: ClusterRecord,
): Promise<Partial<Effects>> {
  if (!movesWindows(before, after)) return {};
  const released = (await backend.use(({ pools }) => pools.list()))
    .filter(({ spec, status }) => spec.template.cluster === after.metadata.name && status.window)
    .filter(({ spec }) => !closedUntil([spec.windows, after.spec.windows], backend.clock.now()));
  const effects = { create: 0, edit: 0, destroy: 0 };
  for (const { spec, status } of released) {
    const { desired, machines, updated, window } = status;
    if (spec.inPlace && !window!.waiting.includes('maxAge')) effects.edit += machines - updated;
    else {
      effects.create += Math.max(0, desired - updated);
      effects.destroy += machines - updated;
    }
  }
  return effects;
}
