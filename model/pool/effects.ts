import { canonicalJson } from '../manifests/difference';
import type { Effects } from '../manifests/preview';
import type { MachineRecord } from '../stored/machine';
import type { PoolRecord } from '../stored/owners';
import { agesAt } from './age';
import { digestOfSettings, isMemberOf, type Member, poolSettingsOf } from './members';
import { currentPlacements, placementFor } from './placements';
import { currentRevision, madeFrom, targetOf } from './revisions';

/** How many of a pool's machines are too new for a list to show them. */
export function unlistedIn({ metadata, status }: PoolRecord, listed: MachineRecord[]): number {
  return Math.max(0, status.machines - listed.filter((each) => isMemberOf(each, metadata.uid)).length);
}

/**
 * Counts what a pool does to these machines from a change until it has settled, if nothing is paused or protected. With
 * `now`, that includes the machines which the change makes too old, or for which it moves the windows.
 */
export function poolEffects(
  before: PoolRecord,
  after: PoolRecord,
  machines: MachineRecord[],
  now = -Infinity,
): Effects {
  const isAged = ({ metadata, spec }: MachineRecord, pool: PoolRecord): boolean =>
    agesAt(pool.spec, { createdAt: Date.parse(metadata.creationTimestamp), protected: spec.protected }) <=
    now;
  const listed = machines.filter((each) => isMemberOf(each, before.metadata.uid) && !each.deletion);
  const members = [
    ...listed.map(({ owner }) => owner!),
    ...Array<Pick<Member, 'revision' | 'placement'>>(unlistedIn(before, machines)).fill(
      targetOf({ record: before }),
    ),
  ];
  const movesWindows = canonicalJson(before.spec.windows ?? []) !== canonicalJson(after.spec.windows ?? []);
  const aged = new Set<unknown>(
    listed
      .filter((each) => isAged(each, after) && (movesWindows || !isAged(each, before)))
      .map(({ owner }) => owner),
  );
  const updated = members.filter(madeFrom(currentRevision(after))).filter((member) => !aged.has(member));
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
