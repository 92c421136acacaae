// A workflow logs an event in its record, in the same task as the change. The collector copies those that no request
// has: a workflow's own decisions, what a killed process has left, and what earlier releases have kept.
import { timeOf } from '../../model/audit/page';
import type { AuditEntry } from '../../model/stored/audit';
import type { MachineRecord } from '../../model/stored/machine';
import { RESET_MEMO } from '../../workflows/messages/names';
import type { Store } from '..';
import * as definitions from '../stored/definitions';
import { kindIn } from '../stored/plain';
import { eachVisible, LOOP_PAUSE_MS } from '../visibility';
import { entriesSince, lastCollectedAt } from './batches';
import { entriesOf, eventsIn } from './entries';

/** An event reaches the visibility store within this time, also by another clock. */
const LATE_MS = 600_000;
/** Workflows reach that store in the order in which they have closed, give or take this. */
const OVERLAP_MS = 10_000;

interface Found {
  entries: AuditEntry[];
  /** Any recent event, whether the trail has it or not. */
  sample?: AuditEntry;
  machines: MachineRecord[];
  closedAt: number;
  /** It is false while a machine cannot be read, whose events a later collection has to go back for. */
  isComplete: boolean;
}

export class AuditCollector {
  /** When the last complete collection began, and the latest end of a workflow that it has read. */
  private last?: { beganAt: number; closedAt: number };
  private storedAt = 0;
  /** The fleet's cache keeps the same object for as long as a machine does not change. */
  private readonly collected = new WeakSet<MachineRecord>();

  constructor(private readonly store: Store) {}

  async collect(): Promise<void> {
    const beganAt = this.store.clock.now();
    const { entries, sample, machines, closedAt, isComplete } = await this.find();
    if (!isComplete) return this.store.audit.writer.write(entries);
    // The next process goes on from the time in the last batch. So while requests store every event themselves, a
    // batch with a copy of one moves that time on.
    const isDue = sample && beganAt - this.storedAt > LATE_MS;
    const written = entries.length === 0 && isDue ? [sample] : entries;
    await this.store.audit.writer.write(written, beganAt);
    if (written.length > 0) this.storedAt = beganAt;
    for (const record of machines) this.collected.add(record);
    this.last = { beganAt, closedAt };
  }

  /** The events that are in a record and not in the trail. */
  async uncollected(): Promise<AuditEntry[]> {
    return (await this.find()).entries;
  }

  private async find(): Promise<Found> {
    const { client, fleet, addresses, audit } = this.store;
    const since = Math.max(0, (this.last?.beganAt ?? (await lastCollectedAt(client))) - LATE_MS);
    let closedAt = this.last?.closedAt ?? 0;
    const closedSince = new Date(Math.max(since, closedAt - OVERLAP_MS)).toISOString();
    const queries = [
      `WorkflowType IN ('pool', 'cluster', 'resource') AND ExecutionStatus = 'Running'`,
      `WorkflowType IN ('pool', 'cluster', 'resource', 'deleteMachine') AND ExecutionStatus = 'Completed' AND CloseTime >= '${closedSince}'`,
      // Earlier releases have started a workflow for each event that is in no record.
      ...(since === 0 ? [`WorkflowType = 'auditEvent' AND WorkflowId >= 'event/'`] : []),
    ];

    const { readable, unreadable } = (await fleet.view(LOOP_PAUSE_MS)).partly({});
    const machines = readable.filter((record) => !this.collected.has(record));
    const sources = machines.map((record) => eventsIn('machine', record));
    for (const query of queries) {
      for await (const run of eachVisible(client, query)) {
        const { type, memo, closedAt: closed } = run;
        if (closed) closedAt = Math.max(closedAt, Date.parse(closed));
        if (memo[RESET_MEMO]) continue;
        const events =
          type === 'pool' || type === 'cluster' || type === 'resource'
            ? eventsIn(kindIn(run.workflowId), definitions[type].read(run))
            : definitions.sagas.delete.read(run).audit;
        if (events) sources.push(events);
      }
    }
    const { pools } = await addresses.poll.next(0);
    sources.push(...pools.map((record) => eventsIn('addresspool', record)));

    const recent = sources
      .filter(({ events }) => events.some(({ time }) => Date.parse(time) >= since))
      .flatMap(entriesOf)
      .filter((entry) => timeOf(entry) >= since);
    const unknown = recent.filter((entry) => !audit.writer.has(entry));
    const found = { sample: recent.at(-1), machines, closedAt, isComplete: unreadable.length === 0 };
    if (unknown.length === 0) return { ...found, entries: [] };
    // Another process may have stored them.
    const stored = await entriesSince(
      client,
      unknown.map(timeOf).reduce((one, other) => Math.min(one, other)),
    );
    audit.writer.remember(stored);
    const missing = new Map(unknown.map((entry) => [entry.id, entry]));
    for (const { id } of stored) missing.delete(id);
    return { ...found, entries: [...missing.values()] };
  }
}
