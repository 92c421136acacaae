import type { Metadata } from '../../model/manifests/metadata';
import type { AuditEntry, ResourceEvents } from '../../model/stored/audit';
import type { Installation, JsonPayload, Pause } from '../../model/stored/installation';
import type { MachineRecord, Progress } from '../../model/stored/machine';
import type { Delivery, FailedMachine, NotificationBatch, Outbox } from '../../model/stored/notifications';
import type { OwnerRecord } from '../../model/stored/owners';
import type { Claim, ProviderReport } from '../../model/stored/providers';
import type { Reservation } from '../../model/stored/quotas';
import type { StoredAddresses } from './address-memo';

/** Every field that is written to a memo. `store/stored/definitions.ts` says which workflow has which, and checks them. */
export type Memo = Partial<{
  machines: MachineRecord[];
  progress: Progress;
  version: number;
  createStuck: string;
  log: string;
  audit: ResourceEvents;
  record: OwnerRecord<unknown, unknown>;
  status: unknown;
  state: StoredAddresses;
  labels: Pick<Metadata, 'labels' | 'annotations'>;
  claim: Claim;
  report: ProviderReport;
  waitingFor: string;
  adopter: Claim['machine'];
  reservations: Reservation[];
  sealed: JsonPayload;
  installation: Installation;
  pause: Pause;
  restoredAt: string;
  entries: AuditEntry[];
  collectedAt: number;
  failed: FailedMachine;
  outbox: Omit<Outbox, 'delivery'>;
  delivery: Delivery;
  batch: NotificationBatch;
}>;

/** An outbox can be large, so its delivery is written apart from it. */
export const outboxMemo = ({ delivery, ...outbox }: Outbox): Memo => ({ outbox, delivery });
