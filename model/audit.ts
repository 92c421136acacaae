// The audit trail. Each resource's events are derived from its record, so they last as long as Temporal keeps that.
import { z } from 'zod';
import { timestamp } from './fields';
import { LIMITS } from './limits';
import { evidence } from './proof';
import type { Place } from './scope';

export const AUDIT_KINDS = ['machine', 'pool', 'cluster', 'orphan', 'addresspool'] as const;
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
});
export type AuditTrail = z.output<typeof auditTrail>;

export interface AuditFilter {
  kind?: AuditKind;
  name?: string;
}

/** The events of one resource, in the form in which a workflow's memo holds them. */
export interface ResourceEvents {
  events: AuditEvent[];
  /** Events up to this time may be missing. */
  droppedAt?: string;
  /** It is missing from what earlier releases have stored, which no confined token sees. */
  place?: Place;
}

/** Returns the events that pass the filter, and how far back they are complete. No source goes back beyond `since`. */
export function trailOf(sources: ResourceEvents[], { kind, name }: AuditFilter, since: string): AuditTrail {
  const passes = (event: AuditEvent): boolean =>
    event.kind === (kind ?? event.kind) && event.name === (name ?? event.name);
  const all = sources
    .flatMap(({ events }) => events.filter(passes))
    .sort((one, other) => Date.parse(one.time) - Date.parse(other.time));
  const gaps = sources.flatMap(({ events, droppedAt }) =>
    droppedAt && passes(events[0]!) ? [droppedAt] : [],
  );
  const cutAt = all.at(-LIMITS.eventsListed - 1)?.time ?? since;
  return { items: all.slice(-LIMITS.eventsListed), since: [since, cutAt, ...gaps].sort().at(-1)! };
}
