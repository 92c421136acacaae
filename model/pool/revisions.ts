import { shortHash } from '../filter';
import type { PoolRecord, PoolState, Revision } from './members';

/** The same template always has the same revision, so applying an old one again is a rollback. */
export function revisionOf({ spec, restarts = 0, version }: PoolRecord): string {
  const sorted = (_: string, value: unknown): unknown =>
    typeof value === 'object' && value && !Array.isArray(value)
      ? Object.fromEntries(Object.entries(value).sort(([one], [other]) => (one < other ? -1 : 1)))
      : value;
  return shortHash(`${restarts} ${JSON.stringify(spec.template, sorted)}${version ?? ''}`);
}

function currentRevision(record: PoolRecord): Revision {
  return { revision: revisionOf(record), template: record.spec.template, version: record.version };
}

/**
 * Returns the revision of which the pool creates machines. A rollout is often paused because its template is bad, so a
 * paused pool uses the last template that worked.
 */
export function targetOf({ record, version }: PoolState): Revision {
  return (version !== 1 && record.paused && record.proven) || currentRevision(record);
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
