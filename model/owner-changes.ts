import type { ClusterSpec } from './cluster';
import { type Deletion, escalated } from './deletion';
import { differences, manifestDifferences } from './difference';
import type { Metadata } from './metadata';
import { type OwnerKind, type OwnerRecord, resourceVersionOf } from './owner';
import type { PoolRecord } from './pool/members';
import type { PoolSpec } from './pool/schema';

/**
 * A change to a pool or a cluster. A `put` gives the whole resource. Its UID is used only if the resource does not
 * exist yet.
 */
export type OwnerChange = {
  /** The name of the token or workflow that asks for the change. */
  by?: string;
  /** The change is refused unless the resource still has this version. */
  resourceVersion?: string;
} & (
  | { action: 'put'; metadata: Metadata; spec: PoolSpec | ClusterSpec }
  | ({ action: 'delete'; uid?: string } & Partial<Deletion>)
  | { action: 'scale'; replicas: number }
  | { action: 'pause' | 'resume' | 'restart' }
);

type AnyOwner = OwnerRecord<PoolSpec | ClusterSpec, unknown> & Pick<PoolRecord, 'paused' | 'restarts'>;

/** These fields never change, because the existing machines depend on them. */
const FIXED: Record<OwnerKind, string[]> = {
  pool: ['spec.naming', 'spec.template.cluster'],
  cluster: ['spec.distribution'],
};

/** Why the change cannot be made, if it cannot. */
export function changeConflict(kind: OwnerKind, record: AnyOwner, change: OwnerChange): string | undefined {
  const { resourceVersion } = change;
  if (resourceVersion && resourceVersion !== resourceVersionOf(record) && !isUnchangedBy(record, change)) {
    const { lastChange } = record;
    return `The ${kind} ${record.metadata.name} has changed since you read it${lastChange ? `: ${lastChange.action} by ${lastChange.by}` : ''}. Read it again and redo your change, or leave metadata.resourceVersion out to overwrite it.`;
  }
  if (change.action === 'delete') return undefined;
  if (record.deletion) return `The ${kind} ${record.metadata.name} is being deleted. Wait until it has gone.`;
  const fixed =
    change.action === 'put' &&
    differences(record.spec, change.spec, 'spec').find((path) => FIXED[kind].includes(path));
  return fixed ? `A ${kind}'s ${fixed} never changes. Make a new ${kind} instead.` : undefined;
}

export function isUnchangedBy(record: AnyOwner, change: OwnerChange): boolean {
  if (change.action === 'scale') return change.replicas === (record.spec as PoolSpec).replicas;
  return change.action === 'put' && manifestDifferences(record, change).length === 0;
}

export function applyChange(record: AnyOwner, change: OwnerChange, now: Date): void {
  if (change.by) noteChange(record, change, change.by, now);
  switch (change.action) {
    case 'put':
      record.metadata.labels = change.metadata.labels;
      record.spec = change.spec;
      break;
    case 'delete':
      record.deletion = escalated(record.deletion, change);
      record.deleteRequests = (record.deleteRequests ?? 0) + 1;
      record.metadata.deletionTimestamp ??= now.toISOString();
      record.metadata.deletedBy ??= change.by ?? 'temporal';
      break;
    case 'scale':
      (record.spec as PoolSpec).replicas = change.replicas;
      break;
    case 'pause':
    case 'resume':
      record.paused = change.action === 'pause';
      break;
    case 'restart':
      record.restarts = (record.restarts ?? 0) + 1;
  }
}

/**
 * Records who made a change. Requests in old histories have no `by`, and are skipped, because their workflow's memo did
 * not count them.
 */
function noteChange(record: AnyOwner, change: OwnerChange, by: string, now: Date): void {
  const { action } = change;
  const changed = change.action === 'put' ? differences(record.spec, change.spec, 'spec') : [];
  record.lastChange = { action: action === 'put' ? 'update' : action, by, time: now.toISOString() };
  if (action === 'put' || action === 'scale') record.generation = (record.generation ?? 0) + 1;
  if (action === 'scale' || changed.includes('spec.replicas')) record.scaledBy = by;
  if (action === 'restart' || changed.some((path) => path.startsWith('spec.template'))) record.rolledBy = by;
}
