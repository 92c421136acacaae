import type { ClusterSpec } from './cluster';
import { differences, manifestDifferences } from './difference';
import type { Metadata } from './machine';
import type { OwnerKind, OwnerRecord } from './owner';
import type { PoolSpec } from './pool';
import type { PoolRecord } from './pool-members';
import { type Deletion, escalated } from './record';

/** A change to a pool or a cluster. A `put` gives the whole resource, under a UID that counts only if it is new. */
export type OwnerChange =
  | { action: 'put'; metadata: Metadata; spec: PoolSpec | ClusterSpec }
  | ({ action: 'delete'; uid?: string; by?: string } & Partial<Deletion>)
  | { action: 'scale'; replicas: number }
  | { action: 'pause' | 'resume' | 'restart' };

type AnyOwner = OwnerRecord<PoolSpec | ClusterSpec, unknown> & Pick<PoolRecord, 'paused' | 'restarts'>;

/** The machines that exist depend on these. */
const FIXED: Record<OwnerKind, string[]> = {
  pool: ['spec.naming', 'spec.template.cluster'],
  cluster: ['spec.distribution'],
};

/** Why the change cannot be made, if it cannot. */
export function changeConflict(kind: OwnerKind, record: AnyOwner, change: OwnerChange): string | undefined {
  if (change.action === 'delete') return undefined;
  if (record.deletion) return `The ${kind} ${record.metadata.name} is being deleted. Wait until it has gone.`;
  const fixed =
    change.action === 'put' &&
    differences(record.spec, change.spec, 'spec').find((path) => FIXED[kind].includes(path));
  return fixed ? `A ${kind}'s ${fixed} never changes. Make a new ${kind} instead.` : undefined;
}

export function isUnchangedBy(record: AnyOwner, change: OwnerChange): boolean {
  return change.action === 'put' && manifestDifferences(record, change).length === 0;
}

export function applyChange(record: AnyOwner, change: OwnerChange, now: Date): void {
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
