// The records by which an installation moves to another Temporal. Exported files outlive releases, so fields may be
// added and never changed.
import { interrupt } from '../machine/record';
import type { AddressState } from '../stored/addresses';
import type { AuditEntry } from '../stored/audit';
import type { Pause } from '../stored/installation';
import type { MachineRecord } from '../stored/machine';
import type { NotificationBatch, Outbox } from '../stored/notifications';
import type { ClusterRecord, PlainRecord, PoolRecord } from '../stored/owners';
import type { Claim } from '../stored/providers';

export interface Records {
  /** The tag on its instances. */
  installation: string;
  /** For each name: the machine that has it, and the one that waits for it. */
  names: MachineRecord[][];
  /** The Deleted machines that have left something behind, which the watchers still clean up after. */
  deleted: MachineRecord[];
  pools: PoolRecord[];
  clusters: ClusterRecord[];
  /** The resources of the plain kinds, each with its kind's word. */
  plain?: [string, PlainRecord][];
  /** The keys of managed clusters, unsealed, by their UIDs. */
  keys: Record<string, object>;
  claims: Claim[];
  addresses: AddressState;
  pause?: Pause;
  /** The audit trail. An export of an earlier release has only the events in its records. */
  audit?: AuditEntry[];
  outboxes?: ExportedOutbox[];
}

export interface ExportedOutbox {
  outbox: Outbox;
  /** The batches that its receiver has not accepted, each with its number. */
  batches: [number, NotificationBatch][];
}

/**
 * Prepares a record, with its sagas' progress, for a Temporal that has none of those sagas. Every step can run twice, so
 * a create and a teardown start again from the top, with the instance that they had.
 */
export function withoutSagas(given: MachineRecord, now: number): MachineRecord {
  const record = structuredClone(given);
  const { status, footprint } = record;
  const [saga] = record.sagas.splice(0);
  if (saga !== 'create') return record;
  footprint.clean = false;
  if (status.step === 'createInstance' && !footprint.instance) footprint.unansweredAt = now;
  if (status.phase !== 'Provisioning') return record;
  // A create that was being rolled back must not go forward again.
  if (status.steps.some(({ stage }) => stage === 'undo')) {
    interrupt(record, `create/${record.metadata.uid}`, now);
  } else Object.assign(status, { phase: 'Pending', step: undefined, waitingFor: '', steps: [] });
  return record;
}
