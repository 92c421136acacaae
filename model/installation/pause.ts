// What a pause holds up. Workflows use this too, so it loads no schema.
import type { ClusterAction } from '../cluster/managed/plan';
import { maintenanceActionOf } from '../machine/changes';
import type { Metadata } from '../manifests/metadata';
import type { EventLog } from '../stored/events';
import type { Pause } from '../stored/installation';
import type { MachineRecord } from '../stored/machine';

/** What everything shows while a pause holds it up. */
export const PAUSED = 'Tenure is paused until tenure resume. To see why, run tenure get installation.';

export const whyAssumedPaused = (cause: string): string =>
  `Tenure cannot read why it was paused, so it stays paused as after a restore. ${cause} Otherwise settle any differences that tenure get installation lists, and run tenure resume, which replaces that record.`;

/** Who has asked for a piece of work, and when. */
export interface WorkRequest {
  by?: string;
  time?: string;
}

/** A workflow or the autoscaler, such as `pool/web`. No token's name has a slash. */
const isAutomatic = (by = ''): boolean => by.includes('/');

export const predatesRestore = ({ restore }: Pause, time = ''): boolean =>
  restore !== undefined && time < restore.time;

/** Work goes on only if a person has asked for it, and has done so since any restore. */
export function holdsUp(pause: Pause, requests: WorkRequest[]): boolean {
  return requests.every(({ by, time }) => isAutomatic(by) || predatesRestore(pause, time));
}

/** Every request to delete a machine, a pool or a cluster. */
export function deleteRequestsOf({
  metadata,
  events = [],
}: EventLog & { metadata: Metadata }): WorkRequest[] {
  if (!metadata.deletionTimestamp) return [];
  const first = { by: metadata.deletedBy, time: metadata.deletionTimestamp };
  return [first, ...events.filter(({ action }) => action === 'delete')];
}

/** The requests for what the machine's sagas are doing now. A delete takes the place of all other work. */
export function requestsOf(machine: MachineRecord): WorkRequest[] {
  const { metadata, status, deletion, events = [] } = machine;
  if (deletion) return deleteRequestsOf(machine);
  if (status.maintenance) {
    const { by, since } = status.maintenance;
    const asked = maintenanceActionOf(status.maintenance);
    return [{ by, time: since }, ...events.filter(({ action, time }) => action === asked && time >= since)];
  }
  return [{ by: metadata.createdBy, time: metadata.creationTimestamp }];
}

/** Whether the machine's settings are those of a backup, which must not replace what its Node has now. */
export function hasRestoredSettings(pause: Pause | undefined, { events = [] }: MachineRecord): boolean {
  const editedAt = events.findLast(({ action }) => action === 'update')?.time;
  return pause !== undefined && predatesRestore(pause, editedAt);
}

/** These follow from a person's manifest, and replace no machine. */
const SETS_UP: ClusterAction['type'][] = [
  'createKeys',
  'changeFirstVersion',
  'enrolMachines',
  'setUp',
  'applyAddons',
  'admitWorkers',
];

/** Whether a managed cluster has to leave this undone. After a restore, its manifest may be out of date too. */
export function holdsUpAction(pause: Pause | undefined, action: ClusterAction): boolean {
  if (!pause || action.type === 'takeSnapshot' || action.type === 'takeScheduledSnapshot') return false;
  const isTakeover = action.type === 'setPoolVersion' && action.isTakeover;
  return pause.restore !== undefined || !(isTakeover || SETS_UP.includes(action.type));
}
