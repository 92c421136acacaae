import type { ClusterSpec } from './cluster';
import { type Deletion, escalated } from './deletion';
import { differences, isMapping, manifestDifferences } from './difference';
import { whyVersionIsRefused } from './managed/skew';
import type { Metadata } from './metadata';
import { type ClusterRecord, type OwnerKind, type OwnerRecord, resourceVersionOf } from './owner';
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
  /** A managed cluster gives this to its pools. */
  | { action: 'upgrade'; version: string }
  | { action: 'snapshot' }
);

type AnyOwner = OwnerRecord<PoolSpec | ClusterSpec, unknown> &
  Pick<PoolRecord, 'paused' | 'restarts' | 'version'> &
  Pick<ClusterRecord, 'snapshotRequests'>;

/** These fields never change, because the existing machines depend on them. */
const FIXED: Record<OwnerKind, string[]> = {
  pool: ['spec.naming', 'spec.template.cluster'],
  cluster: ['spec.distribution', 'spec.endpoint', 'spec.network', 'spec.clusterConfig.networking.dnsDomain'],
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
  if (change.action !== 'put') return undefined;
  const fixed = FIXED[kind].flatMap((path) =>
    differences(valueAt(record, path), valueAt(change, path), path),
  )[0];
  if (fixed) return `A ${kind}'s ${fixed} never changes. Make a new ${kind} instead.`;
  const version = 'version' in change.spec && change.spec.version;
  const refusal = version && whyVersionIsRefused(record as ClusterRecord, version);
  return refusal ? `spec.version: ${refusal}` : undefined;
}

function valueAt(resource: object, path: string): unknown {
  return path
    .split('.')
    .reduce<unknown>((value, key) => (isMapping(value) ? value[key] : undefined), resource);
}

export function isUnchangedBy(record: AnyOwner, change: OwnerChange): boolean {
  if (change.action === 'scale') return change.replicas === (record.spec as PoolSpec).replicas;
  if (change.action === 'upgrade') return change.version === record.version;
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
      break;
    case 'upgrade':
      record.version = change.version;
      break;
    case 'snapshot':
      record.snapshotRequests = (record.snapshotRequests ?? 0) + 1;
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
  const changesTemplate = changed.some((path) => path.startsWith('spec.template'));
  if (action === 'restart' || action === 'upgrade' || changesTemplate) record.rolledBy = by;
}
