// A workflow logs an event in its record, in the same task as the change. The collector copies those that no request
// has: a workflow's own decisions, what a killed process has left, and what earlier releases have kept.
import { timeOf } from '../../model/audit/page';
import { TenureError } from '../../model/problem';
import type { AuditEntry, ResourceEvents } from '../../model/stored/audit';
import type { MachineRecord } from '../../model/stored/machine';
import { RESET_MEMO, workflowId } from '../../workflows/messages/names';
import type { Store } from '..';
import * as definitions from '../stored/definitions';
import { kindIn } from '../stored/plain';
import { ignoreUnreadable, tryRead } from '../unreadable';
import { eachVisible, type ListedRun, LOOP_PAUSE_MS } from '../visibility';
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
}

/** A workflow whose events could not be read. A later collection goes back for these, and for no others. */
interface Gap {
  /** Its events from this time on may be missing from the trail. */
  since: number;
  /** If it can be read again, or its machine is deleted, lists show that by this time. */
  until: number;
  message: string;
}

export class AuditCollector {
  /** When the last collection began, and the latest end of a workflow that it has read. */
  private last?: { beganAt: number; closedAt: number };
  private storedAt = 0;
  /** The fleet's cache keeps the same object for as long as a machine does not change. */
  private readonly collected = new WeakSet<MachineRecord>();
  /** By the ID of their workflows. */
  private readonly gaps = new Map<string, Gap>();

  constructor(private readonly store: Store) {}

  async collect(): Promise<void> {
    const beganAt = this.store.clock.now();
    const { entries, sample, machines, closedAt } = await this.find();
    // The next process goes on from the time in the last batch that has one, so that time stays while there is a gap.
    if (this.gaps.size > 0) await this.store.audit.writer.write(entries);
    else {
      // While requests store every event themselves, a batch with a copy of one moves that time on.
      const isDue = sample && beganAt - this.storedAt > LATE_MS;
      const written = entries.length === 0 && isDue ? [sample] : entries;
      await this.store.audit.writer.write(written, beganAt);
      if (written.length > 0) this.storedAt = beganAt;
    }
    for (const record of machines) this.collected.add(record);
    for (const [id, { until }] of this.gaps) if (until < beganAt) this.gaps.delete(id);
    this.last = { beganAt, closedAt };
  }

  /** The events that are in a record and not in the trail. It throws if a record cannot be read. */
  async uncollected(): Promise<AuditEntry[]> {
    const { entries } = await this.find();
    const [gap] = this.gaps.values();
    if (gap) throw new TenureError(503, gap.message);
    return entries;
  }

  private async find(): Promise<Found> {
    const { client, clock, fleet, addresses } = this.store;
    const lastAt = this.last?.beganAt ?? (await lastCollectedAt(client).catch(ignoreUnreadable)) ?? 0;
    const since = Math.max(0, lastAt - LATE_MS);
    let closedAt = this.last?.closedAt ?? 0;
    const closedSince = new Date(Math.max(since, closedAt - OVERLAP_MS)).toISOString();
    const queries = [
      `WorkflowType IN ('pool', 'cluster', 'resource') AND ExecutionStatus = 'Running'`,
      `WorkflowType IN ('pool', 'cluster', 'resource', 'deleteMachine') AND ExecutionStatus = 'Completed' AND CloseTime >= '${closedSince}'`,
      // Earlier releases have started a workflow for each event that is in no record.
      ...(since === 0 ? [`WorkflowType = 'auditEvent' AND WorkflowId >= 'event/'`] : []),
    ];

    const recent: AuditEntry[] = [];
    const sinceOf = (id: string): number => this.gaps.get(id)?.since ?? since;
    const take = (id: string, source: ResourceEvents): void => {
      const from = sinceOf(id);
      if (!source.events.some(({ time }) => Date.parse(time) >= from)) return;
      recent.push(...entriesOf(source).filter((entry) => timeOf(entry) >= from));
    };
    // A memo no longer changes once its run has closed, so only another release can read it.
    const noteGap = (id: string, { message }: { message: string }, isClosed = false): void => {
      const until = isClosed ? Infinity : Math.max(clock.now() + LATE_MS, this.gaps.get(id)?.until ?? 0);
      this.gaps.set(id, { since: sinceOf(id), until, message });
    };

    const { readable, unreadable } = (await fleet.view(LOOP_PAUSE_MS)).partly({});
    const machines = readable.filter((record) => !this.collected.has(record));
    for (const record of machines) {
      take(workflowId.machine(record.metadata.name), eventsIn('machine', record));
    }
    for (const machine of unreadable) noteGap(workflowId.machine(machine.name), machine);
    for (const query of queries) {
      for await (const run of eachVisible(client, query)) {
        if (run.closedAt) closedAt = Math.max(closedAt, Date.parse(run.closedAt));
        if (run.memo[RESET_MEMO]) continue;
        const source = tryRead(() => eventsOfRun(run));
        if (source instanceof TenureError) noteGap(run.workflowId, source, run.closedAt !== undefined);
        else if (source) take(holderOf(run, source), source);
      }
    }
    const { pools } = await addresses.poll.next(0).catch((error: unknown) => {
      if (!(error instanceof TenureError)) throw error;
      noteGap(workflowId.addressPools, error);
      return { pools: [] };
    });
    for (const record of pools) take(workflowId.addressPools, eventsIn('addresspool', record));

    return { entries: await this.notInTrail(recent), sample: recent.at(-1), machines, closedAt };
  }

  private async notInTrail(entries: AuditEntry[]): Promise<AuditEntry[]> {
    const { client, audit } = this.store;
    const unknown = entries.filter((entry) => !audit.writer.has(entry));
    if (unknown.length === 0) return [];
    // Another process may have stored them. If its batches cannot be read, a second copy does no harm.
    const oldest = unknown.map(timeOf).reduce((one, other) => Math.min(one, other));
    const stored = (await entriesSince(client, oldest).catch(ignoreUnreadable)) ?? [];
    audit.writer.remember(stored);
    const missing = new Map(unknown.map((entry) => [entry.id, entry]));
    for (const { id } of stored) missing.delete(id);
    return [...missing.values()];
  }
}

function eventsOfRun(run: ListedRun): ResourceEvents | undefined {
  const { type } = run;
  return type === 'pool' || type === 'cluster' || type === 'resource'
    ? eventsIn(kindIn(run.workflowId), definitions[type].read(run))
    : definitions.sagas.delete.read(run).audit;
}

/** The workflow whose record has held these events. A delete has taken them over from its machine. */
function holderOf(run: ListedRun, { events: [first] }: ResourceEvents): string {
  return run.type === definitions.sagas.delete.type && first
    ? workflowId.machine(first.name)
    : run.workflowId;
}
