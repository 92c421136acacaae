import type { Metadata } from '../manifests/metadata';
import { resourceVersionOf } from '../manifests/resource-version';
import { noteFailure } from '../notifications/failures';
import type { CreatedResources, MachineRecord, Progress, SagaKind } from '../stored/machine';
import type { Failure, Machine, MachineSpec, Upgrade } from './schema';

export function hooksOf({ hooks }: MachineSpec): string[] | undefined {
  return hooks && Object.values(hooks).flat();
}

export function withUserData<Owner extends { spec: MachineSpec }>(
  owner: Owner,
  userData: MachineSpec['userData'],
): Owner {
  return { ...owner, spec: { ...owner.spec, userData } };
}

/** Whether the machine is an adoption that has not got as far as Running. */
export const isBeingAdopted = ({ spec, footprint }: Pick<MachineRecord, 'spec' | 'footprint'>): boolean =>
  spec.adopt !== undefined && !footprint.adopted;

/**
 * Whether the machine was to adopt an orphan, and has failed or was deleted first. It has the UID in that instance's tags
 * and no say over the instance, which is still an orphan.
 */
export const hasGivenUpOrphan = (record: MachineRecord): boolean =>
  isBeingAdopted(record) &&
  Boolean(record.footprint.wasOrphan) &&
  (record.deletion !== undefined || record.status.phase === 'Failed');

/** Takes the machine with the UID in an instance's tags, and returns it if the instance is that machine's. */
export const asOwner = <Found extends MachineRecord>(record: Found | undefined): Found | undefined =>
  record && !hasGivenUpOrphan(record) ? record : undefined;

/** Whether its instance has been seen running, whatever state the platform shows now. */
export const hasComeUp = ({ served, addresses }: CreatedResources): boolean => Boolean(served || addresses);

/** Whether a call whose answer never came may have made an instance, which then has to be found by its UID. */
export const mayHaveUnknownInstance = ({
  instance,
  interruptedAt,
  unansweredAt,
}: CreatedResources): boolean => !instance && (interruptedAt ?? unansweredAt) !== undefined;

/** Whether Tenure may only take its marks off the machine's instance and Node. */
export const isKept = (record: Pick<MachineRecord, 'spec' | 'footprint' | 'deletion'>): boolean =>
  Boolean(record.deletion?.keep) || isBeingAdopted(record);

/** Whether the UID is of version 8, and so derived from an idempotency key. A repeated request then gets the same one. */
export const isFromKey = (uid: string): boolean => uid[14] === '8';

export function newRecord(metadata: Metadata, spec: MachineSpec): MachineRecord {
  return {
    metadata,
    spec,
    status: {
      phase: 'Pending',
      waitingFor: '',
      addresses: [],
      leftovers: [],
      hooks: hooksOf(spec),
      steps: [],
    },
    footprint: { clean: true },
    sagas: [],
  };
}

/**
 * Copies a saga's progress into the record. The phase, the failure, the hooks and the maintenance stay, because the
 * machine's workflow decides those. A maintenance changes only the steps, because the watchers keep the rest current.
 */
export function mergeProgress(record: MachineRecord, progress: Progress | undefined, saga?: SagaKind): void {
  if (!progress) return;
  if (saga === 'maintenance') {
    const { step, steps, waitingFor } = progress.status;
    record.status = { ...record.status, step, steps, waitingFor };
    return;
  }
  record.footprint = progress.footprint;
  const { phase, failure, hooks, maintenance } = record.status;
  record.status = { ...progress.status, phase, failure, hooks, maintenance };
}

/**
 * Copies the last progress of a terminated saga into the record. A create may have got further than that progress
 * shows.
 */
export function mergeTerminated(
  record: MachineRecord,
  saga: SagaKind,
  progress: Progress | undefined,
  now: number,
): void {
  mergeProgress(record, progress, saga);
  if (saga !== 'create') return;
  record.footprint.clean = false;
  const step = record.status.steps.at(-1);
  if (step?.name === 'createInstance' && !step.finishedAt) record.footprint.interruptedAt = now;
}

/** Copies the progress of a machine's running sagas into its record. `stateOf` returns what a saga has stored. */
export function mergeSagas(
  record: MachineRecord,
  stateOf: (saga: SagaKind) => { progress?: Progress; createStuck?: string } | undefined,
): void {
  const [first, second] = record.sagas.map(stateOf);
  mergeProgress(record, first?.progress, record.sagas[0]);
  if (second?.createStuck) record.status = { ...record.status, waitingFor: second.createStuck };
}

/** Gives a machine the version and the revision of its upgrade in place, if its saga has got that far. */
export function recordUpgrade(record: MachineRecord, upgrade: Upgrade, progress: Progress | undefined): void {
  if (!progress?.footprint.upgraded) return;
  record.status.version = upgrade.version;
  record.footprint.certifiedAt = progress.footprint.certifiedAt;
  record.owner &&= { ...record.owner, revision: upgrade.revision };
}

export function fail(record: MachineRecord, failure: Failure): void {
  record.status.phase = 'Failed';
  record.status.failure = failure;
  record.status.waitingFor = '';
}

/** The failure of a machine whose workflow was terminated. */
export const interruption = (workflowId: string): Failure => ({
  reason: 'Interrupted',
  message: `The workflow ${workflowId} was terminated or reset, so Tenure stopped where it was. Delete the machine to tear down whatever it had made.`,
});

export function interrupt(record: MachineRecord, workflowId: string, now: number): void {
  fail(record, interruption(workflowId));
  noteFailure(record, interruption(workflowId), now);
}

export function toMachine(record: MachineRecord): Machine {
  const { spec, status, deletionReason } = record;
  const metadata = { ...record.metadata, resourceVersion: resourceVersionOf(record) };
  return { apiVersion: 'tenure/v1', kind: 'Machine', metadata, spec, status: { ...status, deletionReason } };
}
