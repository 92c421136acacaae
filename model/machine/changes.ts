// The requests that change a machine in place, and the rules by which it refuses a request.
import { logEvent } from '../audit/event-log';
import { compareVersions } from '../cluster/managed/version';
import { MAINTENANCE, type MaintenanceAction, maintenanceActions } from '../kinds/operations';
import { LIMITS } from '../limits';
import { differences, manifestDifferences } from '../manifests/difference';
import type { Metadata } from '../manifests/metadata';
import { resourceVersionOf } from '../manifests/resource-version';
import { memberOf, ownerLabels } from '../pool/members';
import type { Deletion, MachineRecord } from '../stored/machine';
import { anyOf, someOf } from '../text';
import { deleteConflict } from './deletion';
import { hooksOf } from './record';
import type { MachineSpec, Maintenance, Upgrade } from './schema';
import { fixedDifferences, type Settings, settingsOf, threeWayMerge, withSettings } from './settings';

/** A request about the machine with this UID, or else about the newest of its name. */
export interface MachineRequest {
  uid?: string;
  /** The name of the token or workflow that asks. */
  by?: string;
  /** The request is refused unless the machine still has this version. */
  resourceVersion?: string;
  /** The sender has read the machine's user data. The request and its answer leave it out, to spare the history. */
  knowsUserData?: boolean;
}

export interface EditRequest extends MachineRequest {
  metadata: Pick<Metadata, 'labels' | 'annotations'>;
  spec: MachineSpec;
}

export interface MaintenanceRequest extends MachineRequest {
  action: MaintenanceAction;
  /** The drain also evicts the pods that have no controller. */
  force?: boolean;
  /** The same maintenance may be under way and held up by the pause, so the request counts even then. */
  duringPause?: boolean;
  /** Only the machine's pool gives it. A person's request repeats the upgrade that the machine has. */
  upgrade?: Upgrade;
  forPool?: PoolReboot;
}

/** A reboot that the machine's pool asks for. */
export interface PoolReboot extends Pick<Maintenance, 'wasCordoned'> {
  cause: NonNullable<Maintenance['cause']>;
  reason: string;
  /** A reboot for the same cause at this time or later has served the request, which may be a repeated one. */
  unlessSince: number;
  skipsDrain?: boolean;
  /** Its Node shows that it has booted since, which the record lacks after a restore. */
  isDone?: boolean;
}

export function hasServed(
  { rebootedAt, healedAt }: MachineRecord,
  { cause, unlessSince }: PoolReboot,
): boolean {
  return ((cause === 'heal' ? healedAt : rebootedAt) ?? 0) >= unlessSince;
}

export function logMachineEvent(
  record: MachineRecord,
  action: string,
  now: number,
  by = 'temporal',
  reason = '',
): void {
  logEvent(record, LIMITS.machineEvents, { time: new Date(now).toISOString(), action, by, reason });
}

function staleVersion(record: MachineRecord, { resourceVersion }: MachineRequest): string | undefined {
  return resourceVersion && resourceVersion !== resourceVersionOf(record)
    ? `The machine ${record.metadata.name} has changed since you read it. Read it again and redo your change, or leave metadata.resourceVersion out to overwrite it.`
    : undefined;
}

export function machineDeleteConflict(
  record: MachineRecord,
  request: MachineRequest & Partial<Deletion>,
): string | undefined {
  const { name } = record.metadata;
  if (request.shrink && !record.owner) {
    return `The machine ${name} is in no pool, so there is nothing to shrink.`;
  }
  // A create that was rolled back has left nothing to protect, and its pool needs the place.
  if (record.owner && request.by === `pool/${record.owner.name}` && memberOf(record).rolledBack) {
    return undefined;
  }
  return staleVersion(record, request) ?? deleteConflict(`machine ${name}`, record, request);
}

/** Returns the labels, the annotations and the spec that the machine has after an edit. */
export function edited(
  { owner }: MachineRecord,
  { metadata, spec }: EditRequest,
): Pick<EditRequest, 'metadata' | 'spec'> {
  const labels = owner ? { ...metadata.labels, ...ownerLabels(owner) } : metadata.labels;
  return { metadata: { labels, annotations: metadata.annotations }, spec };
}

export function editedPaths(record: MachineRecord, request: EditRequest): string[] {
  return manifestDifferences(record, edited(record, request));
}

export function editConflict(record: MachineRecord, request: EditRequest): string | undefined {
  const { metadata, spec, owner, deletion } = record;
  const fixed = fixedDifferences(spec, request.spec, 'spec');
  if (fixed.length > 0) {
    const remedy = owner
      ? `It belongs to pool/${owner.name}: change that instead.`
      : 'To replace it, delete it and apply again.';
    return `Machine ${metadata.name} exists with another ${fixed.join(', ')}. The fields that a machine is made from never change. ${remedy}`;
  }
  if (editedPaths(record, request).length === 0) return undefined;
  const hasOtherTimeouts = differences(spec.timeouts, request.spec.timeouts, '').length > 0;
  if (hasOtherTimeouts && record.sagas.includes('create') && record.timeoutEdits! >= LIMITS.timeoutEdits) {
    return `The timeouts of ${metadata.name} have been changed ${LIMITS.timeoutEdits} times during its create, which is the limit. Change them when it has ended.`;
  }
  return deletion ? `The machine ${metadata.name} is being deleted.` : staleVersion(record, request);
}

export function applyEdit(record: MachineRecord, request: EditRequest, now: number): void {
  if (record.owner) record.inherited ??= settingsOf(record);
  replaceManifest(record, edited(record, request), request.by, now);
}

/** Gives a machine its pool's settings. Returns whether that has changed the record. */
export function inheritSettings(record: MachineRecord, pools: Settings, now: number): boolean {
  const own = settingsOf(record);
  const { labels, annotations, ...settings } = threeWayMerge(record.inherited ?? own, pools, own);
  const after = { metadata: { labels, annotations }, spec: withSettings(record.spec, settings) };
  const hasOwnSettings = record.inherited !== undefined;
  if (hasOwnSettings) record.inherited = pools;
  if (manifestDifferences(record, after).length === 0) return hasOwnSettings;
  replaceManifest(record, after, `pool/${record.owner?.name}`, now);
  return true;
}

function replaceManifest(
  record: MachineRecord,
  after: Pick<EditRequest, 'metadata' | 'spec'>,
  by: string | undefined,
  now: number,
): void {
  const { spec, status } = record;
  logMachineEvent(record, 'update', now, by, `It changed ${someOf(manifestDifferences(record, after))}.`);
  const released = hooksOf(spec)?.filter((hook) => !status.hooks?.includes(hook));
  status.hooks = hooksOf(after.spec)?.filter((hook) => !released?.includes(hook));
  if (status.phase !== 'Pending') record.initialNode ??= settingsOf(record).node ?? {};
  Object.assign(record.metadata, after.metadata);
  record.spec = after.spec;
  record.generation = (record.generation ?? 0) + 1;
}

export function maintenanceConflict(
  record: MachineRecord,
  action: MaintenanceAction,
  { forPool, upgrade }: Pick<MaintenanceRequest, 'forPool' | 'upgrade'> = {},
): string | undefined {
  const { metadata, status, deletion } = record;
  const { phase, maintenance } = status;
  // A reboot ends with an uncordon, which would undo a person's drain.
  if (forPool && maintenance && !hasServed(record, forPool)) {
    return `The machine ${metadata.name} is in maintenance.`;
  }
  // A machine that has failed in maintenance is not healed until that is ended.
  if (phase !== 'Running' && !(action === 'uncordon' && maintenance && !deletion)) {
    const possible = anyOf(maintenanceActions().map(([, { done }]) => done));
    return `The machine ${metadata.name} is ${phase}. Only a Running one can be ${possible}.`;
  }
  if (action === 'upgrade') return upgradeConflict(record, upgrade);
  const current = maintenance && maintenanceActionOf(maintenance);
  if (current === 'upgrade' && action !== 'uncordon') {
    return `The machine ${metadata.name} is being upgraded, and is uncordoned afterwards. Ask again then.`;
  }
  return action === 'drain' && current && current !== 'drain' && current !== 'uncordon'
    ? `The machine ${metadata.name} is being ${MAINTENANCE[current].done}, and is uncordoned afterwards. Drain it then.`
    : undefined;
}

function upgradeConflict({ metadata, status, owner }: MachineRecord, upgrade?: Upgrade): string | undefined {
  const { maintenance, version } = status;
  const machine = `The machine ${metadata.name}`;
  if (!upgrade) {
    return maintenance?.upgrade
      ? undefined
      : `${machine} has no upgrade to try again. A pool with inPlace begins one when its cluster gets a new version.`;
  }
  if (maintenance && !maintenance.upgrade) return `${machine} is in another maintenance.`;
  if (owner?.revision === upgrade.revision) return `${machine} has been upgraded already.`;
  if (maintenance?.state === 'Drained' && maintenance.upgrade!.digest === upgrade.digest) {
    return `${machine} has failed in this upgrade already.`;
  }
  return version && compareVersions(version, upgrade.version) > 0
    ? `${machine} runs ${version}, and Kubernetes has no downgrade to ${upgrade.version}.`
    : undefined;
}

export const maintenanceActionOf = ({ state }: Maintenance): MaintenanceAction =>
  maintenanceActions().find(([, definition]) => definition.state === state)?.[0] ?? 'drain';
