import type { Client } from '@temporalio/client';
import type { Clock } from '../../io/clock';
import { uuidFrom } from '../../io/ids';
import type { AuditEvent, AuditFilter, AuditKind, AuditTrail } from '../../model/audit';
import { AuditPage, type Viewer } from '../../model/audit/page';
import { kindCalled } from '../../model/kinds';
import { isOwnerKind } from '../../model/kinds/owner';
import { name as validName } from '../../model/manifests/fields';
import type { AuditEntry } from '../../model/stored/audit';
import type { Place } from '../../model/stored/events';
import { retentionMsOf } from '../retention';
import * as definitions from '../stored/definitions';
import { plainDefinition } from '../stored/plain';
import { StoredWorkflows } from '../stored/workflows';
import { fill } from './batches';
import { type AnyRecord, entriesOf, eventsIn, placeOfEvent } from './entries';
import { AuditWriter } from './writer';

const hasOwnWorkflow = (kind?: AuditKind): kind is AuditKind =>
  kind !== 'addresspool' && Boolean(kindCalled(kind));

/** The audit trail, which only grows, until Temporal's retention takes the oldest events. */
export class AuditStore {
  readonly writer: AuditWriter;

  constructor(
    private readonly client: Client,
    private readonly clock: Clock,
  ) {
    this.writer = new AuditWriter(client, clock);
  }

  /** Records an event that changes no machine, pool or cluster. */
  record(event: Omit<AuditEvent, 'time'>): Promise<void> {
    return this.recordOnce(event, { key: this.clock.chance.uuid() });
  }

  /** Does nothing if this process has recorded an event with this key. By default that is the same action on the same thing. */
  recordOnce(
    event: Omit<AuditEvent, 'time'>,
    { key = [event.action, event.name, event.uid].join('\n'), place }: { key?: string; place?: Place } = {},
  ): Promise<void> {
    const time = new Date(this.clock.now()).toISOString();
    return this.writer.append([
      { id: uuidFrom(key), place: placeOfEvent(event, place), event: { time, ...event } },
    ]);
  }

  /** It lags a moment behind what other processes have recorded. */
  async trail(filter: AuditFilter, viewer?: Viewer): Promise<AuditTrail> {
    const page = new AuditPage(filter, viewer);
    const recent = this.writer.recent;
    const [retainedSince, inRecord] = await Promise.all([
      this.retainedSince(),
      this.entriesInRecord(filter),
      fill(this.client, page),
    ]);
    page.add([...recent, ...inRecord]);
    return page.result(retainedSince);
  }

  /**
   * The events that the latest holders of a name have in their records, however old they are. Unlike other reads, this
   * restarts no terminated workflow.
   */
  async entriesInRecord({ kind, name }: Pick<AuditFilter, 'kind' | 'name'>): Promise<AuditEntry[]> {
    if (!hasOwnWorkflow(kind) || !name || !validName.safeParse(name).success) return [];
    const latest = await new StoredWorkflows<AnyRecord | AnyRecord[], [string]>(
      this.client,
      kind === 'machine' || isOwnerKind(kind) ? definitions[kind] : plainDefinition(kind),
      this.clock,
    ).latest(name);
    const records = [latest?.state ?? []].flat();
    return records.flatMap((record) => entriesOf(eventsIn(kind, record)));
  }

  private async retainedSince(): Promise<number> {
    const retentionMs = await retentionMsOf(this.client);
    return this.clock.now() - retentionMs;
  }
}
