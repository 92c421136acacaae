// The inputs, results and messages of workflows. They are stored, so fields may be added and never changed.
import { ApplicationFailure } from '@temporalio/common';
import type { MachineRequest } from '../../model/machine/changes';
import type { Failure, MachineStatus, StepRun } from '../../model/machine/schema';
import type { EventLog } from '../../model/stored/events';
import type { Deletion, MachineRecord, Progress } from '../../model/stored/machine';

/**
 * The input and the memo of `machine/<name>`. The machine that has the name comes first, and then the one that waits
 * for it.
 */
export type NameState = { machines: MachineRecord[] };

/** How a saga ended. One that failed carries this in its failure's details. */
export interface SagaEnd {
  progress?: Progress;
  failure?: Failure;
  /** Set if the machine is to be deleted. Its workflow may not know that yet. */
  cancelled?: boolean;
}

/** How a saga ended, as its machine sees it. */
export interface ChildEnd extends SagaEnd {
  terminated?: boolean;
  /** Set if the saga did not start, because Temporal already has a workflow with its ID. */
  duplicate?: boolean;
}

/** Returns how a saga ended, from the error with which its workflow did. A terminated one says nothing. */
export function endIn({ cause }: { cause?: unknown }): SagaEnd | undefined {
  return cause instanceof ApplicationFailure ? (cause.details?.[0] as SagaEnd | undefined) : undefined;
}

/** How each step that a saga has begun has ended, by its name. */
export type Outcomes = Partial<Record<string, NonNullable<StepRun['outcome']> | 'running'>>;

/** Where a saga that has continued as new goes on with its teardown. */
export interface Checkpoint {
  step: string;
  /** The checkpoints of earlier releases have none. */
  outcomes?: Outcomes;
  /** For a create: the failure that it is rolling back. */
  failure?: Failure;
  failedStep?: string;
}

/** The result of `delete/<uid>`, which keeps the machine readable for as long as Temporal retains it. */
export interface DeleteEnd {
  deleted: MachineRecord;
}

export interface DeleteRequest extends MachineRequest, Partial<Deletion> {
  /** The reason, if Tenure itself asks for the delete. */
  reason?: string;
  cause?: MachineRecord['deletionCause'];
  /** It is recorded even if the delete is under way, because a pause may hold that up until a person asks for it. */
  duringPause?: boolean;
}

/** What a provider's or a cluster's watcher saw of a Running machine. */
export interface Observation extends Partial<
  Pick<MachineStatus, 'instanceId' | 'instanceState' | 'instanceError' | 'addresses' | 'node' | 'notice'>
> {
  uid: string;
  /** Set if the drain that was asked for at this time no longer holds. It `goesOn` if the Node is still cordoned. */
  drainUndone?: { since: string; reason: string; goesOn: boolean };
  /** Its cluster has been taken over. It gets the managed cluster's copy, and what a managed cluster knows of a machine. */
  enrolment?: Pick<Progress['footprint'], 'cluster' | 'etcd' | 'certifiedAt'> & { version: string };
}

/** What can change about a delete that is under way. */
export interface Amendment extends EventLog {
  deletion: Deletion;
  hooks?: string[];
}
