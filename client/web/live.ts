import { useEffect, useState } from 'preact/hooks';
import type { Caller } from '../../model/access/caller';
import { type Kind, KINDS, type Resources } from '../../model/kinds/events';
import type { UnreadableResource } from '../../model/kinds/unreadable';
import { messageOf, TenureError } from '../../model/problem';
import type { Client } from '../client';
import { unless } from '../http';
import { pause } from '../pause';

export type Fleet = { [Each in Kind]: Resources[Each][] };

export interface Live {
  /** It is undefined until the first batch of events has arrived. */
  fleet?: Fleet;
  caller?: Caller;
  /** Why what is shown may be out of date. */
  outage?: string;
  /** The fleet lacks these, or has them as they were last seen. */
  unreadable?: UnreadableResource[];
}

const collator = new Intl.Collator('en', { numeric: true });
const nameOf = (item: Resources[Kind]): string => ('metadata' in item ? item.metadata.name : item.name);

const rightsOf = (caller: Caller): string =>
  JSON.stringify({ ...caller, codecPath: undefined, expiresAt: undefined });

/** Follows the event stream. It draws once for each batch, however many changes that has. */
export function useLive(client: Client, onRefused: (error: unknown) => void): Live {
  const [live, setLive] = useState<Live>({});
  useEffect(() => {
    const stop = new AbortController();
    const items = new Map(KINDS.map((kind) => [kind, new Map<string, Resources[Kind]>()]));
    const changed = new Set<Kind>(KINDS);
    let now: Live = {};
    const show = (news: Live): void => setLive((now = { ...now, ...news }));

    async function follow(): Promise<void> {
      for await (const event of client.watch(undefined, { signal: stop.signal })) {
        if (event.type === 'unavailable') show({ outage: event.message });
        else if (event.type === 'synced') {
          const lists = [...changed].map((kind) => [
            kind,
            [...items.get(kind)!.values()].sort((one, other) => collator.compare(nameOf(one), nameOf(other))),
          ]);
          changed.clear();
          const fleet = { ...now.fleet, ...Object.fromEntries(lists) } as Fleet;
          show({
            fleet,
            outage: undefined,
            unreadable: event.unreadable,
            caller: now.caller ?? (await unless(503, client.caller())),
          });
        } else {
          changed.add(event.kind);
          if (event.type === 'removed') items.get(event.kind)!.delete(event.key);
          else items.get(event.kind)!.set(event.key, event.item);
        }
      }
    }

    // The page was drawn for the rights that the token had, and may show what it can no longer see.
    async function endOnOtherRights(): Promise<void> {
      for (;;) {
        await pause(POLL_MS, stop.signal);
        const caller = now.caller && (await client.caller().catch(() => undefined));
        if (caller && rightsOf(caller) !== rightsOf(now.caller!)) {
          return onRefused(new Error("The token's rights have changed. Sign in again."));
        }
      }
    }
    follow().catch(onRefused);
    endOnOtherRights().catch(() => {});
    return () => stop.abort();
  }, [client]);
  return live;
}

/** Returns the current time, and renders again as it passes, so that ages keep counting. */
export function useNow(): number {
  const [, tick] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => tick(Date.now()), 1_000);
    return () => clearInterval(timer);
  }, []);
  return Date.now();
}

const POLL_MS = 5_000;
const FOLLOW_MS = 1_000;
const RETRY_MS = 2_000;

/** The latest value that could be read, and why the latest read has failed. */
export interface Reading<Value> {
  value?: Value;
  problem?: string;
}

/** Reads something that the event stream does not carry. It reads again every few seconds, and when an input changes. */
export function usePolled<Value>(read: () => Promise<Value>, inputs: unknown[]): Reading<Value> {
  return useReading(read, inputs, () => POLL_MS);
}

/** Reads something at once, and then as often as the event stream would bring it. */
export function useFollowed<Value>(read: () => Promise<Value>): Reading<Value> {
  return useReading(read, [], () => FOLLOW_MS);
}

/** Reads something once. It tries again for as long as the service cannot answer. */
export function useReadOnce<Value>(read: () => Promise<Value>): Reading<Value> {
  return useReading(read, [], (error) =>
    error instanceof TenureError && error.status >= 429 ? RETRY_MS : undefined,
  );
}

/** `pauseAfter` gets a read's error, if it had one. It returns the time until the next read, or nothing to stop. */
function useReading<Value>(
  read: () => Promise<Value>,
  inputs: unknown[],
  pauseAfter: (error: unknown) => number | undefined,
): Reading<Value> {
  const [state, setState] = useState<Reading<Value>>({});
  useEffect(() => {
    const stop = new AbortController();
    async function follow(): Promise<void> {
      for (;;) {
        const { error, ...next } = await read().then(
          (value) => ({ value, problem: undefined, error: undefined }),
          (error: unknown) => ({ problem: messageOf(error), error }),
        );
        if (!stop.signal.aborted) setState((last) => ({ ...last, ...next }));
        const pauseMs = pauseAfter(error);
        if (pauseMs === undefined) return;
        await pause(pauseMs, stop.signal);
      }
    }
    follow().catch(() => {});
    return () => stop.abort();
  }, inputs);
  return state;
}
