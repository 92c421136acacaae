// The events that a machine, a pool or a cluster keeps in its own record.
import { shortened } from './text';

export interface StoredEvent {
  time: string;
  action: string;
  by: string;
  reason: string;
}

export interface EventLog {
  /** The latest events, oldest first. Its creation and its first delete request are in its metadata instead. */
  events?: StoredEvent[];
  /** The time of the last event that was dropped to make room. */
  eventsDroppedAt?: string;
  /** A sentence about the options of its first delete request, if that had any. */
  deletionOptions?: string;
}

const REASON_LENGTH = 300;

export function logEvent(log: EventLog, limit: number, { reason, ...event }: StoredEvent): void {
  const events = [...(log.events ?? []), { ...event, reason: shortened(reason, REASON_LENGTH) }];
  if (events.length > limit) log.eventsDroppedAt = events.shift()!.time;
  log.events = events;
}
