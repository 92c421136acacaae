import { milliseconds } from '../duration';
import type { Failure, NodeHealth } from '../machine';
import type { OwnerRecord } from '../owner';
import type { MachineRecord } from '../record';
import type { PoolSpec, PoolStatus } from './schema';

export const POOL_LABEL = 'tenure/pool';

export interface PoolRecord extends OwnerRecord<PoolSpec, PoolStatus> {
  paused?: boolean;
  restarts?: number;
  /** While no machine of the current template runs: the last template of which one did. */
  proven?: Revision;
}

/** What new machines are made from. */
export interface Revision {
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
export interface FailureStreak {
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
  backoff?: FailureStreak;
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
    node: state === 'running' ? nodeProblemsOf(status.node) : undefined,
    failure: state === 'failed' ? failure && { reason: failure.reason, message: failure.message } : undefined,
  };
}

export function nodeProblemsOf(node: NodeHealth | undefined): Member['node'] {
  return node && (!node.healthy || node.problems.length > 0)
    ? { healthy: node.healthy, gone: node.gone, problems: node.problems }
    : undefined;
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

export function without(members: Member[], others: Member[]): Member[] {
  const excluded = new Set(others);
  return members.filter((member) => !excluded.has(member));
}
