import type { Client } from '@temporalio/client';
import type { Clock } from '../io/clock';
import type { ExportedOutbox } from '../model/installation/export';
import { HAD_FAILED } from '../model/notifications/failures';
import { type OutboxChange, receiverStatusOf } from '../model/notifications/outbox';
import type { ReceiverStatus } from '../model/notifications/schema';
import { TenureError } from '../model/problem';
import type { FailedMachine, NotificationBatch, Outbox } from '../model/stored/notifications';
import { outboxChanged } from '../workflows/messages/definitions';
import type { Memo } from '../workflows/messages/memo';
import { SEARCH_ATTRIBUTES } from '../workflows/messages/search-attributes';
import { retentionMsOf } from './retention';
import { sagas } from './stored/definitions';
import { notificationBatch, notifier } from './stored/notifications';
import { ONCE, REPLACE, StoredWorkflows } from './stored/workflows';
import { tryRead } from './unreadable';
import { allVisible } from './visibility';

/** A new receiver gets its outbox within this time, and also hears of the failures in between. */
const STARTED_WITHIN_MS = 5_000;

const RENEWALS_A_RETENTION = 4;

/** Each receiver's outbox, and the batches of notifications that wait in it. */
export class NotificationStore {
  private readonly outboxes: StoredWorkflows<Outbox, [name: string]>;
  private readonly batches: StoredWorkflows<NotificationBatch, [uid: string, number: number]>;

  constructor(
    private readonly client: Client,
    private readonly clock: Clock,
  ) {
    this.outboxes = new StoredWorkflows(client, notifier, clock);
    this.batches = new StoredWorkflows(client, notificationBatch, clock);
  }

  /** Starts an outbox for each of these receivers that has none. */
  async ensure(names: string[]): Promise<void> {
    const ensureOne = async (name: string): Promise<void> => {
      if (await this.read(name)) return;
      await this.outboxes.start([name], {
        name,
        uid: this.clock.chance.uuid(),
        next: 0,
        total: 0,
        horizon: this.clock.now() - STARTED_WITHIN_MS,
        delivery: { next: 0, total: 0 },
        told: {},
      });
    };
    await Promise.all(names.map(ensureOne));
  }

  read(name: string): Promise<Outbox | undefined> {
    return this.outboxes.read(name);
  }

  statuses(names: string[]): Promise<ReceiverStatus[]> {
    return Promise.all(names.map(async (name) => receiverStatusOf(name, await this.read(name))));
  }

  async change({ name, uid }: Outbox, change: OutboxChange): Promise<void> {
    if (!(await this.outboxes.signal([name], outboxChanged, uid, change))) {
      throw new Error(`The workflow ${notifier.id(name)} has ended.`);
    }
  }

  /** Returns nothing if it has not been written, or if Temporal no longer retains it. */
  async readBatch({ uid }: Outbox, number: number): Promise<NotificationBatch | undefined> {
    return (await this.batches.latest(uid, number))?.state;
  }

  /** Returns false if an earlier attempt has written this number, whose batch then stays. */
  writeBatch({ uid }: Outbox, number: number, batch: NotificationBatch): Promise<boolean> {
    return this.batches.start([uid, number], batch, ONCE);
  }

  /**
   * A batch is a closed workflow, which Temporal removes after its retention, and that may be shorter than a receiver's
   * outage. This writes the waiting ones again that have used up a part of it, and returns when that is next due.
   */
  async renewWaiting({ uid, delivery, next }: Outbox): Promise<number> {
    const [began, everyMs] = [this.clock.now(), (await retentionMsOf(this.client)) / RENEWALS_A_RETENTION];
    for (let number = delivery.next; number < next; number++) {
      const batch = await this.batches.latest(uid, number);
      if (batch && began - batch.run.startTime.getTime() >= everyMs) {
        await this.batches.start([uid, number], batch.state);
      }
    }
    return began + everyMs;
  }

  /**
   * The machines that had failed, and whose deletes have begun since this time. It lags a moment. `error` is set if the
   * failures of any cannot be read.
   */
  async failedAndDeleted(since: number): Promise<{ machines: FailedMachine[]; error?: TenureError }> {
    const query = `WorkflowType = '${sagas.delete.type}' AND ${SEARCH_ATTRIBUTES.keys.name} = '${HAD_FAILED}' AND StartTime >= '${new Date(since).toISOString()}'`;
    // The rest of such a memo does not matter here, so it need not be readable.
    const found = (await allVisible(this.client, query)).map(({ workflowId, memo }) =>
      tryRead(() => sagas.delete.read({ workflowId, memo: { failed: memo.failed } as Memo })),
    );
    return {
      machines: found.flatMap((each) => (each instanceof TenureError ? [] : (each.failed ?? []))),
      error: found.find((each) => each instanceof TenureError),
    };
  }

  async exportAll(): Promise<ExportedOutbox[]> {
    const exported: ExportedOutbox[] = [];
    for (const listed of (await this.outboxes.list()).values()) {
      const outbox = await this.read(listed.name);
      if (!outbox) continue;
      const batches: ExportedOutbox['batches'] = [];
      // The outbox may not have heard of the last batches yet.
      for (let number = outbox.delivery.next; ; number++) {
        const batch = await this.readBatch(outbox, number);
        if (batch) batches.push([number, batch]);
        else if (number >= outbox.next) break;
      }
      const { machines, error } = await this.failedAndDeleted(outbox.horizon);
      if (error) throw error;
      const imported = [...(outbox.imported ?? []), ...machines];
      exported.push({ outbox: { ...outbox, imported }, batches });
    }
    return exported;
  }

  /** A Tenure that has run here without any records has made outboxes of its own, which this replaces. */
  async importAll(exported: ExportedOutbox[]): Promise<void> {
    for (const { outbox, batches } of exported) {
      for (const [number, batch] of batches) await this.writeBatch(outbox, number, batch);
      await this.outboxes.start([outbox.name], outbox, REPLACE);
    }
  }
}
