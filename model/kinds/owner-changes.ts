import { logEvent } from '../audit/event-log';
import { whyVersionIsRefused } from '../cluster/managed/skew';
import {
  endRestore,
  isSameRestore,
  requestRestore,
  type RestoreRequest,
  whyRestoreCannotBeCancelled,
} from '../cluster/restore/state';
import type { ClusterSpec } from '../cluster/schema';
import { LIMITS } from '../limits';
import { deleteConflict, escalated, optionsSentence } from '../machine/deletion';
import { fixedDifferences, specSettingsOf } from '../machine/settings';
import { existsAlready, madeAgain, NO_UID } from '../manifests/assumptions';
import { differences, isMapping, manifestDifferences } from '../manifests/difference';
import type { Metadata } from '../manifests/metadata';
import { resourceVersionOf } from '../manifests/resource-version';
import { scaleConflict } from '../pool/autoscale';
import { historyOf, nextRestart, noteRevision, restoreRevision, revisionToRestore } from '../pool/history';
import { beginEdition } from '../pool/in-place';
import { dropsPlacements } from '../pool/placements';
import { afterApply, afterEarlierApply, type Put } from '../pool/replicas';
import type { PoolSpec } from '../pool/schema';
import type { Deletion } from '../stored/machine';
import type { ClusterRecord, OwnerRecord, PoolRecord } from '../stored/owners';
import { someOf } from '../text';
import type { RolloutAction } from './operations';

/**
 * A change to a pool or a cluster. A `put` gives the whole resource. Its UID is used only if the resource does not
 * exist yet.
 */
export type OwnerChange = {
  /** The name of the token or workflow that asks for the change. */
  by?: string;
  /** The change is refused unless the resource still has this version. */
  resourceVersion?: string;
  /** The change is refused unless the resource has this UID, for which the request was made and checked. */
  ownerUid?: string;
} &
  /** `keepReplicas` is set if the manifest has no replicas. */
  (
    | { action: 'put'; metadata: Metadata; spec: PoolSpec | ClusterSpec; keepReplicas?: boolean }
    | ({ action: 'delete'; uid?: string } & Partial<Deletion>)
    /** With `onlyUnfilled`, it is refused if it would delete a machine that has come up. */
    | { action: 'scale'; replicas: number; onlyUnfilled?: boolean }
    /** With `now`, a resume lets the rollout ignore the windows, also in its cluster's upgrade to `clusterVersion`. */
    | { action: RolloutAction; now?: boolean; clusterVersion?: string }
    | { action: 'undo'; toRevision?: number }
    /** A managed cluster gives these to its pools. The version of a takeover is one that their machines have already. */
    | { action: 'upgrade'; version: string; isTakeover?: boolean }
    | { action: 'renew' }
    | { action: 'snapshot' | 'cancelRestore' }
    /** `isRepeated` is set if the request was checked only as one for the restore that is running. */
    | { action: 'restore'; request: RestoreRequest; isRepeated?: boolean }
  );

type AnyOwner = OwnerRecord<PoolSpec | ClusterSpec, unknown> &
  Pick<PoolRecord, 'paused' | 'restarts' | 'version' | 'reboot' | 'hurried'> &
  Pick<ClusterRecord, 'snapshotRequests'>;

/** These fields never change, because the existing machines depend on them. */
const FIXED: Partial<Record<string, string[]>> = {
  pool: ['spec.naming', 'spec.template.cluster'],
  cluster: ['spec.distribution', 'spec.endpoint', 'spec.network', 'spec.clusterConfig.networking.dnsDomain'],
};

/** Why the change cannot be made, if it cannot. */
export function changeConflict(kind: string, record: AnyOwner, change: OwnerChange): string | undefined {
  const { resourceVersion, ownerUid = record.metadata.uid } = change;
  if (ownerUid === NO_UID) {
    return isUnchangedBy(record, change) ? undefined : existsAlready(`${kind} ${record.metadata.name}`);
  }
  if (ownerUid !== record.metadata.uid) return madeAgain(`${kind} ${record.metadata.name}`);
  if (resourceVersion && resourceVersion !== resourceVersionOf(record) && !isUnchangedBy(record, change)) {
    const { lastChange } = record;
    return `The ${kind} ${record.metadata.name} has changed since you read it${lastChange ? `: ${lastChange.action} by ${lastChange.by}` : ''}. Read it again and redo your change, or leave metadata.resourceVersion out to overwrite it.`;
  }
  if (change.action === 'delete') return deleteConflict(`${kind} ${record.metadata.name}`, record, change);
  if (record.deletion) return `The ${kind} ${record.metadata.name} is being deleted. Wait until it has gone.`;
  if (change.action === 'undo' && !revisionToRestore(record as PoolRecord, change.toRevision)) {
    return `The pool ${record.metadata.name} has no ${change.toRevision ? `revision ${change.toRevision}` : 'earlier revision'} in its history.`;
  }
  if (change.action === 'cancelRestore') return whyRestoreCannotBeCancelled(record as ClusterRecord);
  if (
    change.action === 'restore' &&
    change.isRepeated &&
    !isSameRestore(record as ClusterRecord, change.request)
  ) {
    return `The restore of the cluster ${record.metadata.name} has ended or changed meanwhile, and no other was begun. Run tenure describe cluster ${record.metadata.name}.`;
  }
  if (change.action === 'scale') return scaleConflict(record as PoolRecord, change.replicas);
  if (change.action !== 'put') return undefined;
  const fixed = (FIXED[kind] ?? []).flatMap((path) =>
    differences(valueAt(record, path), valueAt(change, path), path),
  )[0];
  if (fixed) return `A ${kind}'s ${fixed} never changes. Make a new ${kind} instead.`;
  if (kind !== 'cluster' || !(record as ClusterRecord).managed) return undefined;
  const refusal = whyVersionIsRefused(record as ClusterRecord, (change.spec as ClusterSpec).version);
  return refusal ? `spec.version: ${refusal}` : undefined;
}

const isPoolSpec = (spec: object): spec is PoolSpec => 'template' in spec && 'naming' in spec;

function valueAt(resource: object, path: string): unknown {
  return path
    .split('.')
    .reduce<unknown>((value, key) => (isMapping(value) ? value[key] : undefined), resource);
}

export function isUnchangedBy(record: AnyOwner, change: OwnerChange): boolean {
  if (change.action === 'scale') return change.replicas === (record.spec as PoolSpec).replicas;
  if (change.action === 'upgrade') return change.version === record.version;
  if (change.action === 'cancelRestore') {
    return (record as ClusterRecord).status.restore?.phase === 'Cancelled';
  }
  if (change.action === 'restore') {
    const cluster = record as ClusterRecord;
    const assumptions = ['assumeOff', 'assumeEndpoint'] as const;
    return (
      isSameRestore(cluster, change.request) &&
      assumptions.every((each) => cluster.restore![each] || !change.request[each])
    );
  }
  if (change.action !== 'put') return false;
  if (!isPoolSpec(change.spec)) return manifestDifferences(record, change).length === 0;
  const pool = record as PoolRecord;
  const { replicas, beforeAdoption } = afterApply(pool, change as Put);
  return (
    String(beforeAdoption) === String(pool.beforeAdoption) &&
    manifestDifferences(record, { ...change, spec: { ...change.spec, replicas } }).length === 0
  );
}

/** Changes a pool by the rules of version 3 and later, under which a change to its settings begins no rollout. */
export function applyPoolChange(record: PoolRecord, change: OwnerChange, now: Date, version = 5): void {
  const history = historyOf(record);
  if (change.action === 'put') {
    const { replicas, ...remembered } = (version >= 5 ? afterApply : afterEarlierApply)(
      record,
      change as Put,
    );
    record.hashed ??= specSettingsOf(record.spec.template);
    applyChange(record, { ...change, spec: { ...(change.spec as PoolSpec), replicas } }, now);
    Object.assign(record, remembered);
  } else applyChange(record, change, now);
  noteRevision(record, history, change.by ?? 'temporal', now);
}

export function applyChange(record: AnyOwner, change: OwnerChange, now: Date): void {
  if (change.by) noteChange(record, change, change.by, now);
  if (record.hurried && endsHurry(record, change)) record.hurried = undefined;
  switch (change.action) {
    case 'put':
      record.metadata.labels = change.metadata.labels;
      record.metadata.annotations = change.metadata.annotations;
      record.spec = change.spec;
      break;
    case 'delete':
      if (!record.deletion) record.deletionOptions = optionsSentence(change) || undefined;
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
      if (change.now) record.hurried = { at: now.getTime(), version: change.clusterVersion };
      break;
    case 'reboot':
      record.reboot = { since: now.getTime(), by: change.by ?? 'temporal' };
      break;
    case 'restart':
      record.restarts = nextRestart(record as PoolRecord);
      break;
    case 'undo':
      restoreRevision(record as PoolRecord, revisionToRestore(record as PoolRecord, change.toRevision)!);
      break;
    case 'upgrade':
    case 'renew':
      beginEdition(record as PoolRecord, change);
      break;
    case 'restore':
      requestRestore(record as ClusterRecord, change.request, change.by ?? 'temporal', now);
      break;
    case 'cancelRestore':
      endRestore(record as ClusterRecord, 'Cancelled', `${change.by} has cancelled it.`, now);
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
  if (action !== 'delete' || record.deletion) {
    const { time, action: name } = record.lastChange;
    logEvent(record, LIMITS.ownerEvents, { time, action: name, by, reason: describeChange(record, change) });
  }
  if (action === 'put' || action === 'scale' || action === 'undo') {
    record.generation = (record.generation ?? 0) + 1;
  }
  if (action === 'scale' || changed.includes('spec.replicas')) record.scaledBy = by;
  if (beginsRollout(record, change)) record.rolledBy = by;
}

function beginsRollout(record: AnyOwner, change: OwnerChange): boolean {
  if (change.action !== 'put') return ['restart', 'upgrade', 'renew', 'undo'].includes(change.action);
  const was = record.spec as PoolSpec;
  return (
    isPoolSpec(change.spec) &&
    (fixedDifferences(was.template, change.spec.template, '').length > 0 || dropsPlacements(was, change.spec))
  );
}

/** The leave to ignore the windows was for the rollout of that time. */
function endsHurry(record: AnyOwner, change: OwnerChange): boolean {
  if (change.action === 'upgrade') return change.version !== record.hurried?.version;
  const changed = change.action === 'put' ? differences(record.spec, change.spec, 'spec') : [];
  return (
    ['reboot', 'pause'].includes(change.action) ||
    beginsRollout(record, change) ||
    changed.some((path) => /^spec\.(maxAge|windows)/.test(path))
  );
}

function describeChange(record: AnyOwner, change: OwnerChange): string {
  switch (change.action) {
    case 'put':
      return `It changed ${someOf(manifestDifferences(record, change)) || 'only the replicas that its manifest names'}.`;
    case 'scale':
      return `From ${(record.spec as PoolSpec).replicas} to ${change.replicas} replicas.`;
    case 'undo':
      return `Back to revision ${revisionToRestore(record as PoolRecord, change.toRevision)!.number}.`;
    case 'resume':
      return change.now ? 'The present rollout ignores the windows.' : '';
    case 'upgrade':
      return `To ${change.version}.`;
    case 'restore':
      return `From the snapshot ${change.request.snapshot.id}.${change.request.assumeOff ? ' With assumeOff.' : ''}`;
    case 'delete':
      return `It was asked for again. ${optionsSentence(change)}`.trim();
    default:
      return '';
  }
}
