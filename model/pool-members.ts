import { milliseconds } from './duration';
import { shortHash } from './filter';
import type { Failure, NodeHealth } from './machine';
import type { OwnerRecord } from './owner';
import type { PoolSpec, PoolStatus } from './pool';
import type { MachineRecord } from './record';

export const POOL_LABEL = 'tenure/pool';

export interface PoolRecord extends OwnerRecord<PoolSpec, PoolStatus> {
  paused?: boolean;
  restarts?: number;
  /** While no machine of the current template runs: the last template of which one did. */
  proven?: Target;
}

/** What new machines are made from. */
export interface Target {
  revision: string;
  template: PoolSpec['template'];
}

/** What a pool knows about one of its machines. A pool carries all of these at once, so they are small. */
export interface Member {
  name: string;
  uid: string;
  revision: string;
  createdAt: number;
  /** `stuck` is a teardown that has failed. */
  state: 'starting' | 'running' | 'failed' | 'leaving' | 'stuck' | 'deleted';
  /** How it failed: on its way up, or later with its instance confirmed gone, or later and perhaps still serving. */
  fault?: 'create' | 'gone' | 'unknown';
  /** Only while there is something wrong with its Node. */
  node?: Omit<NodeHealth, 'message'>;
  /** Only in its message to the pool. */
  failure?: Failure;
}

/** A run of machines that failed to come up. */
export interface Backoff {
  revision: string;
  failures: number;
  failedAt: number;
  until: number;
  failure: Failure;
}

export interface PoolState {
  record: PoolRecord;
  members: Member[];
  /** With ordinal naming: the names that the pool keeps filled. */
  slots: string[];
  backoff?: Backoff;
  /** The version of the rules that it follows, while it replays an older past. By default, the newest. */
  version?: number;
  /** The labels that its machines have been given, as JSON. */
  labels?: string;
  /** When it lately deleted machines whose instances were gone. */
  goneAt?: number[];
}

export function memberOf({ metadata, status, footprint, owner, deletion }: MachineRecord): Member {
  const { phase, failure } = status;
  const states = {
    Pending: 'starting',
    Provisioning: 'starting',
    Running: 'running',
    Deleting: 'leaving',
    Deleted: 'deleted',
  } as const;
  const state = phase === 'Failed' ? (deletion ? 'stuck' : 'failed') : states[phase];
  const afterServing =
    failure?.reason === 'InstanceGone' ? 'gone' : failure?.reason === 'Interrupted' ? 'unknown' : undefined;
  return {
    name: metadata.name,
    uid: metadata.uid,
    revision: owner?.revision ?? '',
    createdAt: Date.parse(metadata.creationTimestamp),
    state,
    fault: state === 'failed' ? (footprint.served && afterServing) || 'create' : undefined,
    node: state === 'running' ? troubleOf(status.node) : undefined,
    failure: state === 'failed' ? failure && { reason: failure.reason, message: failure.message } : undefined,
  };
}

export function troubleOf(node: NodeHealth | undefined): Member['node'] {
  return node && (!node.healthy || node.problems.length > 0)
    ? { healthy: node.healthy, gone: node.gone, problems: node.problems }
    : undefined;
}

/** The same template always has the same revision, so applying an old one again is a rollback. */
export function revisionOf({ spec, restarts = 0 }: PoolRecord): string {
  const sorted = (_: string, value: unknown): unknown =>
    typeof value === 'object' && value && !Array.isArray(value)
      ? Object.fromEntries(Object.entries(value).sort(([one], [other]) => (one < other ? -1 : 1)))
      : value;
  return shortHash(`${restarts} ${JSON.stringify(spec.template, sorted)}`);
}

/** A rollout is often paused because its template is bad. Until it is resumed, the pool heals from one that has worked. */
export function targetOf({ record, version }: PoolState): Target {
  return (
    (version !== 1 && record.paused && record.proven) || {
      revision: revisionOf(record),
      template: record.spec.template,
    }
  );
}

/** Keeps the record's `proven` up to date. Takes and returns the latest template of which a machine was seen running. */
export function rememberProven(
  { record, members }: PoolState,
  latest: Target | undefined,
): Target | undefined {
  const revision = revisionOf(record);
  const works = members.some((member) => member.state === 'running' && member.revision === revision);
  const proven = works ? { revision, template: record.spec.template } : (latest ?? record.proven);
  record.proven = proven?.revision === revision ? undefined : proven;
  return proven;
}

/** Machines whose instances are gone are replaced only so many in this time. */
export const GONE_WINDOW_MS = 30_000;

export function noteRemoval(pool: PoolState, member: Member, now: number): void {
  if (member.fault === 'gone' && !isLeaving(member)) {
    pool.goneAt = [...(pool.goneAt ?? []).filter((time) => time > now - GONE_WINDOW_MS), now];
  }
  member.state = 'leaving';
}

/** Why the pool deletes this machine, for the machine's record. */
export function removalReason(pool: PoolState, member: Member): string {
  const { deletion, metadata, spec, rolledBy, scaledBy } = pool.record;
  const by = (name: string | undefined): string => (name ? ` by ${name}` : '');
  if (deletion) return `Its pool was deleted${by(metadata.deletedBy)}.`;
  if (member.fault) {
    return {
      create: 'It failed to come up.',
      gone: 'Its instance was gone.',
      unknown: 'It was interrupted.',
    }[member.fault];
  }
  if (overdueAt(member, spec) !== undefined) return 'Its Node was unhealthy.';
  return member.revision === targetOf(pool).revision
    ? `Its pool was scaled down${by(scaledBy)}.`
    : `It was replaced in a rollout${by(rolledBy)}.`;
}

export const isLeaving = ({ state }: Member): boolean => state === 'leaving' || state === 'stuck';
export const isReady = ({ state, node }: Member): boolean => state === 'running' && node?.healthy !== false;

/** When a machine that may still be serving has been unhealthy for too long. Nothing if it is not unhealthy. */
export function overdueAt({ fault, node }: Member, { unhealthyAfter }: PoolSpec): number | undefined {
  if (fault === 'unknown' || node?.gone) return 0;
  const timeouts = new Map(
    Object.entries({ Ready: '5m', ...unhealthyAfter }).map(([type, timeout]) => [
      type.toLowerCase(),
      timeout,
    ]),
  );
  const deadlines = (node?.problems ?? []).flatMap(({ type, since }) => {
    const timeout = timeouts.get(type.toLowerCase());
    return timeout ? [Date.parse(since) + milliseconds(timeout)] : [];
  });
  return deadlines.length > 0 ? Math.min(...deadlines) : undefined;
}

const FIRST_BACKOFF_MS = 5_000;
const LONGEST_BACKOFF_MS = 600_000;

/** Takes in a machine's news. */
export function hear(pool: PoolState, { failure, ...news }: Member, now: number): void {
  const index = pool.members.findIndex(({ uid }) => uid === news.uid);
  const known = pool.members[index];
  if (news.state === 'deleted') {
    if (known) pool.members.splice(index, 1);
    return;
  }
  if (known && isLeaving(known) && !isLeaving(news)) return;
  // One that leaves is remembered as it was, because an unhealthy one still counts as such.
  const member = known && isLeaving(news) ? { ...known, state: news.state } : news;
  if (known) pool.members[index] = member;
  else pool.members.push(member);

  const { revision } = targetOf(pool);
  if (news.revision !== revision || known?.state === news.state) return;
  const backoff = pool.backoff?.revision === revision ? pool.backoff : undefined;
  // Machines that were made together fail together, and count once.
  if (backoff && news.createdAt < backoff.failedAt) return;
  if (news.state === 'running') pool.backoff = undefined;
  if (news.fault === 'create' && failure) {
    const failures = (backoff?.failures ?? 0) + 1;
    const until = now + Math.min(LONGEST_BACKOFF_MS, FIRST_BACKOFF_MS * 2 ** (failures - 1));
    pool.backoff = { revision, failures, failedAt: now, until, failure };
  }
}

/** A pool that has all it needs makes no machine whose success could end its back-off. */
export function endBackoffIfFull(pool: PoolState): void {
  const { revision } = targetOf(pool);
  const good = pool.members.filter((member) => member.state === 'running' && member.revision === revision);
  if (good.length >= pool.record.spec.replicas) pool.backoff = undefined;
}
