import { shortHash } from '../hash';
import { specSettingsOf, withSettings } from '../machine/settings';
import { canonicalJson } from '../manifests/difference';
import type { PoolRecord, Revision } from '../stored/owners';
import type { Member, PoolState } from './members';
import { currentPlacements, dropsPlacements, templatesOf } from './placements';

/** The same template always has the same revision, so applying an old one again is a rollback. Settings do not count. */
export function revisionOf(record: PoolRecord): string {
  return shortHash(hashedTemplateOf(record) + editionOf(record));
}

function hashedTemplateOf({ spec, restarts = 0, hashed }: PoolRecord): string {
  return `${restarts} ${canonicalJson(hashed ? withSettings(spec.template, hashed) : spec.template)}`;
}

/** The part of a revision that a machine can get in place: its version, and new certificates. */
export function editionOf({ version = '', takeoverVersion, renewals }: PoolRecord): string {
  return (version === takeoverVersion ? '' : version) + (renewals ? `#${renewals}` : '');
}

function upgradableTo(record: PoolRecord): string[] | undefined {
  if (!record.spec.inPlace) return undefined;
  const [template, current] = [hashedTemplateOf(record), editionOf(record)];
  return record.pastEditions?.filter((past) => past !== current).map((past) => shortHash(template + past));
}

export function currentRevision(record: PoolRecord): Revision {
  return {
    revision: revisionOf(record),
    ...templatesOf(record.spec),
    version: record.version,
    upgradable: upgradableTo(record),
  };
}

/** Returns a test of whether a machine is one that the pool could make from this revision, or upgrade to it. */
export function madeFrom(target: Revision): (machine: Pick<Member, 'revision' | 'placement'>) => boolean {
  const placements = new Set(currentPlacements(target).map(({ placement }) => placement));
  const revisions = [target.revision, ...(target.upgradable ?? [])];
  return ({ revision, placement }) => revisions.includes(revision) && placements.has(placement);
}

/** Like {@link madeFrom}. A machine that its platform will stop for maintenance, or that has aged, is replaced as an outdated one is. */
export function updatedIn(target: Revision): (member: Member) => boolean {
  const isMadeFrom = madeFrom(target);
  return (member) => isMadeFrom(member) && member.notice !== 'maintenance' && !member.aged;
}

/**
 * Returns the revision of which the pool creates machines. A rollout is often paused because its template is bad, so a
 * paused pool uses the last template that worked.
 */
export function targetOf({ record, version }: Pick<PoolState, 'record' | 'version'>): Revision {
  const proven = version !== 1 && record.paused && record.proven;
  if (!proven) return currentRevision(record);
  return record.hashed
    ? { ...proven, template: withSettings(proven.template, specSettingsOf(record.spec.template)) }
    : proven;
}

/** Updates the record's `proven`. It takes and returns the latest revision of which a machine was seen running. */
export function rememberProven(
  { record, members }: PoolState,
  latest: Revision | undefined,
): Revision | undefined {
  const current = currentRevision(record);
  const isCurrent = madeFrom(current);
  const running = members.filter(({ state }) => state === 'running');
  const provenZones = new Set(running.filter(isCurrent).map(({ zone }) => zone));
  // A zone that has been changed has to show that it works, whatever the others do.
  const isUnproven = ({ zone, revision }: Member): boolean =>
    revision === current.revision &&
    !provenZones.has(zone) &&
    Boolean(current.zones?.some(({ name }) => name === zone));
  const proven = provenZones.size > 0 && !running.some(isUnproven) ? current : (latest ?? record.proven);
  record.proven =
    proven?.revision === current.revision && !dropsPlacements(proven, current) ? undefined : proven;
  return proven;
}
