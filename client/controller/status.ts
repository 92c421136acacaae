// An object's status. The conditions are those of kstatus, which Flux and Helm read: Reconciling means "wait", and
// Stalled means "this needs a person".
import type { Condition } from 'kubernetes-types/meta/v1';
import type { Cluster } from '../../model/cluster/schema';
import type { Resource } from '../../model/kinds';
import { clusterHeadline, headline, isServing, poolHeadline } from '../../model/machine/attention';
import type { Machine } from '../../model/machine/schema';
import type { Pool } from '../../model/pool/schema';
import { shortened } from '../../model/text';
import type { Claim } from './claim';
import {
  digestOf,
  ignoredOverwriteOf,
  type ObjectStatus,
  OVERWRITE,
  type TenureObject,
  writtenPartOf,
} from './objects';

export interface Verdict {
  state: 'Ready' | 'Reconciling' | 'Stalled';
  reason: string;
  message: string;
}

const ready = (message: string): Verdict => ({ state: 'Ready', reason: 'Ready', message });
/** Helm and Flux would give up long before the window opens, and could roll the change back. */
const windowClosed = (message: string): Verdict => ({ ...ready(message), reason: 'WindowClosed' });
export const waiting = (reason: string, message: string): Verdict => ({
  state: 'Reconciling',
  reason,
  message,
});
export const stalled = (reason: string, message: string): Verdict => ({ state: 'Stalled', reason, message });

export const OWNED_ELSEWHERE = 'OwnedElsewhere';

/** Why an object has not been applied, or cannot go yet. */
export class Obstacle extends Error {
  constructor(readonly verdict: Verdict) {
    super(verdict.message);
  }
}

export interface Outcome {
  /** The resource, if the object owns it. */
  resource?: Resource;
  applied?: Claim;
  installation?: string;
  obstacle?: Verdict;
}

const MESSAGE_LENGTH = 4_000;
/** These are long, or change all the time. `tenure describe` shows them. */
const NOT_SHOWN = ['steps', 'leases', 'snapshots', 'preview', 'historyUrl', 'failure', 'lastFailure'];

/** Kubernetes replaces half a character, and a status that never equals the stored one would be written for ever. */
const asStored = (text: string): string => Buffer.from(text).toString();

export const syncDigest = (object: TenureObject, { metadata }: Resource): string =>
  digestOf([writtenPartOf(object), metadata.uid, metadata.resourceVersion]);

export function statusFor(object: TenureObject, outcome: Outcome, now: number): ObjectStatus {
  const { resource, obstacle } = outcome;
  const before = object.status ?? {};
  const shown = Object.entries(resource?.status ?? {}).filter(
    // A pool has warnings only in the answer to a change.
    ([field]) => !NOT_SHOWN.includes(field) && !(field === 'warnings' && object.kind === 'Pool'),
  );
  return {
    ...Object.fromEntries(shown),
    observedGeneration: object.metadata.generation,
    conditions: conditionsFor(object, obstacle ?? verdictOn(resource!), now),
    uid: resource?.metadata.uid ?? before.uid,
    installation: outcome.installation ?? before.installation,
    applied: outcome.applied ?? before.applied,
    // It would otherwise take effect on the day that the owner's namespace is lost.
    ignoredOverwrite:
      obstacle?.reason === OWNED_ELSEWHERE
        ? object.metadata.annotations?.[OVERWRITE]
        : ignoredOverwriteOf(object),
    synced: obstacle ? undefined : syncDigest(object, resource!),
  };
}

function conditionsFor({ metadata, status }: TenureObject, verdict: Verdict, now: number): Condition[] {
  const condition = (type: string, value: string): Condition => ({
    type,
    status: value,
    reason: verdict.reason,
    message: asStored(shortened(verdict.message, MESSAGE_LENGTH)),
    observedGeneration: metadata.generation,
    lastTransitionTime:
      status?.conditions?.find((each) => each.type === type && each.status === value)?.lastTransitionTime ??
      `${new Date(now).toISOString().slice(0, 19)}Z`,
  });
  return verdict.state === 'Ready'
    ? [condition('Ready', 'True')]
    : [condition('Ready', 'False'), condition(verdict.state, 'True')];
}

export function verdictOn(resource: Resource): Verdict {
  switch (resource.kind) {
    case 'Machine':
      return verdictOnMachine(resource);
    case 'Pool':
      return verdictOnPool(resource);
    case 'Cluster':
      return verdictOnCluster(resource);
    default:
      return ready('Tenure has it.');
  }
}

function verdictOnMachine(machine: Machine): Verdict {
  const { phase, failure } = machine.status;
  if (failure && phase === 'Failed') return stalled(failure.reason, failure.message);
  const message = headline(machine) || `It is ${phase}.`;
  if (phase !== 'Running') return waiting(phase, message);
  return isServing(machine) ? ready(message) : waiting('Unhealthy', message);
}

function verdictOnPool(pool: Pool): Verdict {
  const { phase, settled, lastFailure, paused, updated, desired, failedUpgrade, reboot, window } =
    pool.status;
  const message = poolHeadline(pool);
  if (phase === 'Deleting') return waiting('Deleting', message);
  if (settled) return ready(message);
  if (lastFailure) return stalled(lastFailure.reason, message);
  if (failedUpgrade || reboot?.stoppedAt || (window && !window.opensAt)) return stalled('Stalled', message);
  if (paused && (updated < desired || reboot)) return waiting('Paused', message);
  return window?.isIdle && pool.status.ready >= desired
    ? windowClosed(message)
    : waiting('Progressing', message);
}

function verdictOnCluster(cluster: Cluster): Verdict {
  const { spec, status } = cluster;
  const message = clusterHeadline(cluster);
  if (status.stalled) return stalled('Stalled', message);
  if (status.phase === 'Deleting') return waiting('Deleting', message);
  if (status.window?.isIdle && status.state === 'Ready') return windowClosed(message);
  // Right after a change of its version, a cluster does not yet say that it waits.
  if (status.waitingFor || (spec.version && status.version !== spec.version)) {
    return waiting('Progressing', status.waitingFor || `Waiting for its machines to run ${spec.version}.`);
  }
  return status.state === 'Ready'
    ? ready(message || 'Tenure can read its Nodes.')
    : waiting(status.state, message || 'Tenure has not read its Nodes yet.');
}
