import { canonicalJson } from '../difference';
import { shortHash } from '../filter';
import { specSettingsOf, withSettings } from '../settings';
import type { PoolRecord, PoolState, Revision } from './members';

/** The same template always has the same revision, so applying an old one again is a rollback. Settings do not count. */
export function revisionOf({ spec, restarts = 0, version, hashed }: PoolRecord): string {
  const template = hashed ? withSettings(spec.template, hashed) : spec.template;
  return shortHash(`${restarts} ${canonicalJson(template)}${version ?? ''}`);
}

function currentRevision(record: PoolRecord): Revision {
  return { revision: revisionOf(record), template: record.spec.template, version: record.version };
}

/**
 * Returns the revision of which the pool creates machines. A rollout is often paused because its template is bad, so a
 * paused pool uses the last template that worked.
 */
export function targetOf({ record, version }: PoolState): Revision {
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
  const revision = revisionOf(record);
  const works = members.some((member) => member.state === 'running' && member.revision === revision);
  const proven = works ? currentRevision(record) : (latest ?? record.proven);
  record.proven = proven?.revision === revision ? undefined : proven;
  return proven;
}
