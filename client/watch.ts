import { type Change, type FleetEvent, isUnreadable, type Kind } from '../model/kinds/events';
import type { TenureError } from '../model/problem';
import { type Http, STREAM_ENDED } from './http';
import { pause } from './pause';

export interface WatchOptions {
  /** Includes inline user data, for an admin token. */
  userData?: boolean;
  signal?: AbortSignal;
}

const RECONNECT_MS = 1_000;
const SETTLED_MS = 30_000;

/** Follows the event stream across reconnections. After one, it yields only what changed in the meantime. */
export async function* watch(
  http: Http,
  kind: Kind | undefined,
  { userData, signal }: WatchOptions,
): AsyncGenerator<FleetEvent> {
  const known = new Map<string, Change>();
  while (!signal?.aborted) {
    const unconfirmed = new Map(known);
    const began = Date.now();
    try {
      for await (const event of http.stream<FleetEvent>(['events'], { query: { kind, userData } }, signal)) {
        if ('kind' in event) {
          const id = `${event.kind}/${event.key}`;
          const before = unconfirmed.get(id);
          unconfirmed.delete(id);
          if (event.type === 'removed') known.delete(id);
          else known.set(id, event);
          if (before && JSON.stringify(before) === JSON.stringify(event)) continue;
        } else if (event.type === 'synced') {
          for (const [id, change] of unconfirmed) {
            if (isUnreadable(change, event.unreadable)) continue;
            unconfirmed.delete(id);
            if (known.delete(id)) yield { ...change, type: 'removed' };
          }
        }
        yield event;
      }
    } catch (error) {
      const { status, message } = error as TenureError;
      if (status < 500) throw error;
      // A stream ends with its token, which is no outage if a renewed one opens the next.
      if (Date.now() - began > SETTLED_MS && message.endsWith(STREAM_ENDED)) continue;
      yield { type: 'unavailable', message };
      await pause(RECONNECT_MS);
    }
  }
}
