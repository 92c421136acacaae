// The audit trail. Each resource's events are derived from its record, so they last as long as Temporal keeps that.
import { z } from 'zod';
import { timestamp } from './fields';
import { LIMITS } from './limits';
import { evidence } from './proof';
import type { Place } from './scope';

export const AUDIT_KINDS = ['machine', 'pool', 'cluster', 'orphan', 'addresspool', 'installation'] as const;
export type AuditKind = (typeof AUDIT_KINDS)[number];

export const auditEvent = z.object({
  time: timestamp,
  kind: z.enum(AUDIT_KINDS),
  name: z.string(),
  uid: z.string(),
  action: z
    .string()
    .describe(
      "A request, such as create or scale, or one of Tenure's decisions: heal, roll, sweep or destroy.",
    ),
  by: z.string().describe("A token's name, the workflow that decided, or temporal for a cancel there."),
  reason: z.string(),
  proof: evidence.optional(),
});
export type AuditEvent = z.output<typeof auditEvent>;

export const auditTrail = z.object({
  items: z.array(auditEvent).describe('Oldest first.'),
  since: timestamp.describe('The list is complete from this time on.'),
  continue: z.string().describe('Pass it back for the events before these. Empty if there are none.'),
});
export type AuditTrail = z.output<typeof auditTrail>;

export interface AuditFilter {
  kind?: AuditKind;
  name?: string;
  /** Tells a resource from others that have had its name. */
  uid?: string;
  /** Words that must all occur in an event, in any case. */
  search?: string;
  /** How many of the latest events to return. */
  limit?: number;
  continue?: string;
}

/**
 * Where a page has ended: the time of its oldest event in milliseconds, and how many events of that same time are left.
 * Events that arrive later do not move it.
 */
export const AUDIT_POSITION = /^\d{1,15}-\d{1,9}$/;

/** The events of one resource, in the form in which a workflow's memo holds them. */
export interface ResourceEvents {
  events: AuditEvent[];
  /** Events up to this time may be missing. */
  droppedAt?: string;
  /** It is missing from what earlier releases have stored, which no confined token sees. */
  place?: Place;
}

/**
 * Returns the latest events that pass the filter, and how far back they are complete. No source goes back beyond
 * `since`.
 */
export function trailOf(sources: ResourceEvents[], filter: AuditFilter, since: string): AuditTrail {
  const { search = '', limit = LIMITS.eventsListed } = filter;
  const isOfSubject = (event: AuditEvent): boolean =>
    (['kind', 'name', 'uid'] as const).every((field) => event[field] === (filter[field] ?? event[field]));
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  // The sources are sorted too, so that events of the same time have the same order on every page.
  const matching = sources
    .toSorted((one, other) => one.events[0]!.uid.localeCompare(other.events[0]!.uid))
    .flatMap(({ events }) => events.filter((event) => isOfSubject(event) && mentions(event, words)))
    .sort((one, other) => timeOf(one) - timeOf(other));
  const all = filter.continue ? upTo(matching, filter.continue) : matching;
  const gaps = sources.flatMap(({ events, droppedAt }) =>
    droppedAt && isOfSubject(events[0]!) ? [droppedAt] : [],
  );
  const [older, items] = [all.slice(0, -limit), all.slice(-limit)];
  return {
    items,
    since: [since, older.at(-1)?.time ?? since, ...gaps].sort().at(-1)!,
    continue: older.length > 0 ? positionAfter(older) : '',
  };
}

const timeOf = ({ time }: AuditEvent): number => Date.parse(time);

/** A UID is found only as a whole, because a short word occurs in many of them by chance. */
function mentions({ kind, name, uid, action, by, reason, proof }: AuditEvent, words: string[]): boolean {
  const text = [`${kind}/${name}`, action, by, reason, proof?.kind].join(' ').toLowerCase();
  return words.every((word) => text.includes(word) || word === uid);
}

function positionAfter(events: AuditEvent[]): string {
  const time = timeOf(events.at(-1)!);
  return `${time}-${events.filter((event) => timeOf(event) === time).length}`;
}

function upTo(events: AuditEvent[], position: string): AuditEvent[] {
  const [time, left] = position.split('-').map(Number) as [number, number];
  return [
    ...events.filter((event) => timeOf(event) < time),
    ...events.filter((event) => timeOf(event) === time).slice(0, left),
  ];
}
