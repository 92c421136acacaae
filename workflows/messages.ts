// How workflows are named, found and spoken to. Open workflows depend on every string in here.
import { ApplicationFailure, defineSearchAttributeKey, type SearchAttributePair } from '@temporalio/common';
import { defineQuery, defineSignal, defineUpdate } from '@temporalio/workflow';
import { changeKey, keysOf, shortHash } from '../model/filter';
import type { Claim } from '../model/host';
import type { Failure, MachineStatus, StepRun } from '../model/machine';
import type { OwnerChange } from '../model/owner-changes';
import type { FailureReason } from '../model/phases';
import type { Member } from '../model/pool-members';
import type { Deletion, MachineRecord, Progress } from '../model/record';

export const TASK_QUEUE = 'tenure';

/** The memo field of a run that a reset has made. */
export const RESET_MEMO = 'wasReset';

/** The type of failure with which an activity hands its work back when its worker stops. Its detail is the time. */
export const WORKER_STOPPED = 'WorkerStopped';

/** Temporal's schemas for PostgreSQL and MySQL hold no longer workflow ID. */
const LONGEST_ID = 255;

/** An ID that would be too long ends in two hashes of the whole, after a character that no name has. */
function fitted(id: string): string {
  return id.length <= LONGEST_ID
    ? id
    : `${id.slice(0, LONGEST_ID - 17)}~${shortHash(id)}${shortHash(`~${id}`)}`;
}

export const workflowId = {
  machine: (name: string): string => fitted(`machine/${name}`),
  create: (uid: string): string => `create/${uid}`,
  delete: (uid: string): string => `delete/${uid}`,
  cluster: (name: string): string => fitted(`cluster/${name}`),
  pool: (name: string): string => `pool/${name}`,
  host: (provider: string, host: string): string => `host/${provider}/${host}`,
  orphan: (provider: string, instanceId: string): string => `orphan/${provider}/${instanceId}`,
  watch: (provider: string): string => `watch/${provider}`,
};

export const SEARCH_ATTRIBUTES = {
  name: defineSearchAttributeKey('TenureName', 'KEYWORD'),
  phase: defineSearchAttributeKey('TenurePhase', 'KEYWORD'),
  provider: defineSearchAttributeKey('TenureProvider', 'KEYWORD'),
  keys: defineSearchAttributeKey('TenureKeys', 'KEYWORD_LIST'),
};

export function sagaAttributes({ metadata, spec }: MachineRecord): SearchAttributePair[] {
  return [
    { key: SEARCH_ATTRIBUTES.name, value: metadata.name },
    { key: SEARCH_ATTRIBUTES.provider, value: spec.provider },
  ];
}

/** The attributes of `machine/<name>`. Lists find the holder and its successor alike by the keys. */
export function nameAttributes(holder: MachineRecord, machines: MachineRecord[]): SearchAttributePair[] {
  return [
    ...sagaAttributes(holder),
    { key: SEARCH_ATTRIBUTES.phase, value: holder.status.phase },
    { key: SEARCH_ATTRIBUTES.keys, value: [...new Set(machines.flatMap(keysOf)), changeKey(Date.now())] },
  ];
}

/** The input and the memo of `machine/<name>`: the holder, then whoever waits for the name. */
export type NameState = { machines: MachineRecord[] };

/** Temporal drops a memo's field when it is set to an empty list. */
export const machinesIn = (memo: Partial<NameState> = {}): MachineRecord[] => memo.machines ?? [];

/** How a saga ended. One that failed carries this in its failure's details. */
export interface SagaEnd {
  progress?: Progress;
  failure?: Failure;
  /** The machine is to be deleted, whether or not its workflow has heard so yet. */
  cancelled?: boolean;
}

/** Where a saga that has continued as new goes on with its teardown. */
export interface Resumption {
  step: string;
  /** For a create: how many of its steps it had begun, and the failure that it is rolling back. */
  stepsBegun?: number;
  failure?: Failure;
  failedStep?: string;
}

/** The result of `delete/<uid>`, which keeps the machine readable for as long as Temporal retains it. */
export interface DeleteEnd {
  deleted: MachineRecord;
}

export interface DeleteRequest extends Partial<Deletion> {
  uid?: string;
  /** Who asks. */
  by?: string;
  /** Why, if Tenure asks by itself. */
  reason?: string;
}

/** What a provider's or a cluster's watcher saw of a Running machine. */
export interface Observation extends Partial<
  Pick<MachineStatus, 'instanceId' | 'instanceState' | 'instanceError' | 'addresses' | 'node'>
> {
  uid: string;
}

/** What can change about a delete that is under way. */
export interface Amendment {
  deletion: Deletion;
  hooks?: string[];
}

/**
 * The types of failure with which an Update is turned away, leaving no trace in the history.
 * `Unchanged` is no error: its details hold the answer.
 */
export type Rejection = 'Unchanged' | 'Conflict' | 'NotFound';

export function rejection(type: Rejection, message: string, ...details: unknown[]): ApplicationFailure {
  return ApplicationFailure.nonRetryable(message, type, ...details);
}

export const createRequest = defineUpdate<MachineRecord, [MachineRecord]>('create');
export const deleteRequest = defineUpdate<MachineRecord, [DeleteRequest]>('delete');

export const releaseRequest = defineUpdate<MachineRecord, [{ uid?: string; hook: string }]>('releaseHook');
/** To `pool/<name>` or `cluster/<name>`. It answers with the new record. */
export const changeRequest = defineUpdate<unknown, [OwnerChange]>('change');
/** To `host/<provider>/<host>`: the claim's new stage, or `null` to end it. */
export const claimRequest = defineUpdate<
  null,
  [uid: string, change: Pick<Claim, 'stage' | 'message'> | null]
>('change');

/** To `pool/<name>`, from one of its machines. */
export const memberChanged = defineSignal<[poolUid: string, member: Member]>('memberChanged');

/** To `machine/<name>` or `create/<uid>`. People send it with no arguments. */
export const cancel = defineSignal<[request?: DeleteRequest | null]>('cancel');
/** To `machine/<name>`, from a watcher. */
export const observed = defineSignal<[Observation]>('observed');
/** To `machine/<name>`, from its pool. */
export const relabel = defineSignal<[uid: string, labels: Record<string, string>]>('relabel');
/** To `delete/<uid>`: an option was added, or a hook released. */
export const amend = defineSignal<[Amendment]>('amend');
/** To `delete/<uid>`, which cannot await a sibling by itself. */
export const createEnded = defineSignal<[SagaEnd]>('createEnded');

/** To `watch/<provider>`. Any answer shows that a worker is running. */
export const ping = defineQuery<true>('ping');

/** From workflows to their worker's metrics. */
export type Meters = {
  meters: {
    stepEnded(provider: string, run: StepRun): void;
    machineFailed(provider: string, reason: FailureReason): void;
  };
};
