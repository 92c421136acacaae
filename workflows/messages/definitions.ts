// The Updates, signals and queries that workflows take. Open workflows depend on every name in here.
import { defineQuery, defineSignal, defineUpdate } from '@temporalio/workflow';
import type { AddressAnswer, AddressRequest } from '../../model/addresses/leases';
import type { FoundingRequest } from '../../model/cluster/managed/founding';
import type { OwnerChange } from '../../model/kinds/owner-changes';
import type { EditRequest, MachineRequest, MaintenanceRequest } from '../../model/machine/changes';
import type { MachineSpec, Maintenance } from '../../model/machine/schema';
import type { Settings } from '../../model/machine/settings';
import type { OutboxChange } from '../../model/notifications/outbox';
import type { Member } from '../../model/pool/members';
import type { ClaimChange } from '../../model/provider/claim';
import type { MachineRecord } from '../../model/stored/machine';
import type { Founding } from '../../model/stored/owners';
import type { Claim } from '../../model/stored/providers';
import type { Amendment, DeleteRequest, Observation, SagaEnd } from './payloads';

export const createRequest = defineUpdate<MachineRecord, [MachineRecord]>('create');
export const deleteRequest = defineUpdate<MachineRecord, [DeleteRequest]>('delete');

export const releaseRequest = defineUpdate<MachineRecord, [MachineRequest & { hook: string }]>('releaseHook');
export const editRequest = defineUpdate<MachineRecord, [EditRequest]>('edit');
export const maintenanceRequest = defineUpdate<MachineRecord, [MaintenanceRequest]>('maintain');
/** Sent to `pool/<name>` or `cluster/<name>`, which answers with the new record. */
export const changeRequest = defineUpdate<unknown, [OwnerChange]>('change');
/** Sent to `cluster/<name>` by a machine that founds the cluster, or wants to. It answers with the new state. */
export const foundingRequest = defineUpdate<Founding, [clusterUid: string, request: FoundingRequest]>(
  'founding',
);

/** Sent under the Update ID of a request that was rejected, so that the history has that ID. It changes nothing. */
export const withdrawRequest = defineUpdate<string>('withdraw');
export const WITHDRAWN = 'withdrawn';

/** Sent to `keys/<cluster UID>` when its cluster has been deleted. */
export const releaseKeys = defineSignal('releaseKeys');

/** Sent to `host/<provider>/<host>`, with the claim's new stage, or `null` to end the claim. */
export const claimRequest = defineUpdate<null, [uid: string, change: ClaimChange]>('change');
/** Sent to `host/<provider>/<host>`, to put another claim in the place of the one that the caller has read. */
export const replaceClaim = defineUpdate<null, [over: Claim, next: Claim]>('replace');

/** Sent to `pool/<name>` by one of its machines. */
export const memberChanged = defineSignal<[poolUid: string, member: Member]>('memberChanged');
/** Sent to `pool/<name>` by the watcher of one of its providers. */
export const providerChanged = defineSignal<[provider: string, answers: boolean]>('providerChanged');
/** Sent to `pool/<name>` by its cluster's restore, once the control plane that its machines could not join has gone. */
export const endBackoff = defineSignal('endBackoff');
/**
 * Sent to `pool/<name>` by the watcher of its cluster, if it waits for a window that the cluster no longer has, and to
 * `cluster/<name>` when one of its pools need no longer wait.
 */
export const windowsChanged = defineSignal('windowsChanged');

/** Sent to `address-pools`. It answers with the pool that was changed, and the lease that was asked for. */
export const addressRequest = defineUpdate<AddressAnswer, [AddressRequest]>('change');

/** Sent to `address-pools/<id>` when no address pool has its labels any longer. */
export const releaseLabels = defineSignal('releaseLabels');

/** Sent to `machine/<name>` or `create/<uid>`. Users send it with no arguments. */
export const cancel = defineSignal<[request?: DeleteRequest | null]>('cancel');
/** Sent to `machine/<name>` by a watcher. */
export const observed = defineSignal<[Observation]>('observed');
/** Sent to `machine/<name>` by its pool. The time tells the signal of an attempt that has run on after its timeout. */
export const inherit = defineSignal<[uid: string, settings: Settings, decidedAt?: number]>('inherit');
/** Sent to `create/<uid>` when its machine's timeouts were edited. The generation tells one that was overtaken. */
export const timeoutsChanged =
  defineSignal<[timeouts: MachineSpec['timeouts'], generation?: number]>('timeoutsChanged');
/** Sent to `maintenance/<uid>` by its machine. It names the maintenance, because it can arrive during the next one. */
export const stopMaintenance = defineSignal<[meant?: Pick<Maintenance, 'state' | 'since'>]>('stop');
/** Sent to `machine/<name>` by a pool that has not been applied since format version 1. */
export const relabel = defineSignal<[uid: string, labels: Record<string, string>]>('relabel');
/** Sent to `delete/<uid>` when an option was added, or a hook was released. */
export const amend = defineSignal<[Amendment]>('amend');
/** Sent to `delete/<uid>` when the create has ended, because a workflow cannot await its sibling. */
export const createEnded = defineSignal<[SagaEnd]>('createEnded');

/** Sent to `notifications/<receiver>` by its own activity. */
export const outboxChanged = defineSignal<[outboxUid: string, change: OutboxChange]>('outboxChanged');

/** Sent to `watch/<provider>`. Any answer shows that a Temporal worker is running. */
export const ping = defineQuery<true>('ping');
