import type { Effects } from '../preview';
import type { MachineRecord } from '../record';
import { digestOfSettings, isMemberOf, type PoolRecord, poolSettingsOf } from './members';
import { currentPlacements, placementFor } from './placements';
import { currentRevision, madeFrom } from './revisions';

/** Counts what a pool does to these machines from a change until it has settled, if nothing is paused or protected. */
export function poolEffects(before: PoolRecord, after: PoolRecord, machines: MachineRecord[]): Effects {
  const members = machines.filter((each) => isMemberOf(each, before.metadata.uid) && !each.deletion);
  const updated = members.map(({ owner }) => owner!).filter(madeFrom(currentRevision(after)));
  const staying = Math.min(after.spec.replicas, updated.length);
  const [was, is] = [before, after].map((pool) => {
    const placements = currentPlacements(pool.spec);
    return updated.map((owner) => digestOfSettings(poolSettingsOf(pool, placementFor(placements, owner))));
  });
  return {
    create: after.spec.replicas - staying,
    edit: Math.min(staying, was!.filter((digest, index) => digest !== is![index]).length),
    destroy: members.length - staying,
  };
}
