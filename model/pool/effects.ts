import type { Effects } from '../preview';
import type { MachineRecord } from '../record';
import { digestOfSettings, isMemberOf, type PoolRecord, poolSettingsOf } from './members';
import { revisionOf } from './revisions';

/** Counts what a pool does to these machines from a change until it has settled, if nothing is paused or protected. */
export function poolEffects(before: PoolRecord, after: PoolRecord, machines: MachineRecord[]): Effects {
  const members = machines.filter((each) => isMemberOf(each, before.metadata.uid) && !each.deletion);
  const revision = revisionOf(after);
  const staying = Math.min(
    after.spec.replicas,
    members.filter(({ owner }) => owner!.revision === revision).length,
  );
  const edits = digestOfSettings(poolSettingsOf(before)) !== digestOfSettings(poolSettingsOf(after));
  return {
    create: after.spec.replicas - staying,
    edit: edits ? staying : 0,
    destroy: members.length - staying,
  };
}
