import { canonicalJson } from '../../model/manifests/difference';
import { TenureError } from '../../model/problem';
import type { ClusterRecord } from '../../model/stored/owners';
import { someOf } from '../../model/text';
import { neverMeets, nextOpening, type Windows } from '../../model/windows';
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
