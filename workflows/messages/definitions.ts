// The Updates, signals and queries that workflows take. Open workflows depend on every name in here.
import { defineQuery, defineSignal, defineUpdate } from '@temporalio/workflow';
import type { ClaimChange } from '../../model/host';
import type { OwnerChange } from '../../model/owner-changes';
import type { Member } from '../../model/pool/members';
import type { MachineRecord } from '../../model/record';
import type { Amendment, DeleteRequest, Observation, SagaEnd } from './payloads';

export const createRequest = defineUpdate<MachineRecord, [MachineRecord]>('create');
export const deleteRequest = defineUpdate<MachineRecord, [DeleteRequest]>('delete');

export const releaseRequest = defineUpdate<MachineRecord, [{ uid?: string; hook: string }]>('releaseHook');
/** To `pool/<name>` or `cluster/<name>`. It answers with the new record. */
export const changeRequest = defineUpdate<unknown, [OwnerChange]>('change');
/** To `host/<provider>/<host>`: the claim's new stage, or `null` to end it. */
export const claimRequest = defineUpdate<null, [uid: string, change: ClaimChange]>('change');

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
