import type { ServerResponse } from 'node:http';
import { Readable } from 'node:stream';
// eslint-disable-next-line no-restricted-imports -- It lets other requests in, and waits for no time.
import { setImmediate } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
import { z } from 'zod';
import type { Clock } from '../../io/clock';
import { type Change, type FleetEvent, isUnreadable, KINDS } from '../../model/kinds/events';
import { oneOf } from '../../model/manifests/fields';
import { messageOf } from '../../model/problem';
import type { Access } from '../access';
import { route } from '../http/route';
import { type Api, flag, query } from '../http/routing';
import { withoutUserData } from '../kinds/present';
import type { Feed, Snapshot } from './feed';
import { type View, viewOf } from './view';

const HEARTBEAT_MS = 5_000;
/** A viewer that reads nothing for this long is disconnected. Node waits twice as long if its last write had begun. */
const STALL_MS = 30_000;

export function eventRoutes(api: Api, feed: Feed, access: Access, clock: Clock): void {
  const streams = new Set<ServerResponse>();
  const [whole, withheld] = [new Frames((item) => item), new Frames(withoutUserData)];
  // After a restart, every dashboard connects at once. They are served one at a time, so that other requests can run in
  // between.
  const oneAtATime = pLimit(1);
  api.addHook('preClose', async () => streams.forEach((stream) => stream.destroy()));

  route(api, 'GET /events', {
    id: 'watch',
    summary: 'Everything that exists, and then each change, as server-sent events',
    needs: ['read-only', 'ownView'],
    query: query({
      kind: oneOf(...KINDS).optional(),
      userData: flag.describe('Include inline user data, for an admin token.'),
    }),
    fastify: { exposeHeadRoute: false },
    answer: { description: 'OK', content: { 'text/event-stream': { schema: z.unknown() } } },
    async handle(request, reply) {
      const { kind, userData } = request.query;
      const frames = userData && request.grant.role === 'admin' ? whole : withheld;
      // A stream ends when its token is withdrawn, or gets other rights.
      const wanted = async (): Promise<boolean> => !reply.raw.destroyed && access.stillHolds(request.grant);
      const scoped = { next: async () => viewOf(await feed.next(), request.grant, kind) };
      async function* chunks(): AsyncGenerator<string | Buffer> {
        yield 'retry: 1000\n\n';
        for await (const batch of batchesFor(
          scoped,
          (change) => !kind || change.kind === kind,
          wanted,
          clock,
        )) {
          yield await oneAtATime(() => setImmediate().then(() => frames.of(batch)));
        }
      }

      streams.add(reply.raw.setTimeout(STALL_MS, () => reply.raw.destroy()));
      reply.raw.on('close', () => streams.delete(reply.raw));
      return reply
        .type('text/event-stream')
        .header('x-accel-buffering', 'no')
        .send(Readable.from(chunks(), { objectMode: false }));
    },
  });
}

/** Serialises each event once, however many viewers get it. */
class Frames {
  private readonly byEvent = new WeakMap<FleetEvent, Buffer>();
  private last?: { batch: FleetEvent[]; bytes: Buffer };

  constructor(private readonly shown: (item: Change['item']) => Change['item']) {}

  of(batch: FleetEvent[]): Buffer {
    // Viewers that keep pace get the same batch one after the other, and share its bytes.
    if (
      this.last?.batch.length !== batch.length ||
      batch.some((event, index) => event !== this.last!.batch[index])
    ) {
      this.last = { batch, bytes: Buffer.concat(batch.map((event) => this.frameOf(event))) };
    }
    return this.last.bytes;
  }

  private frameOf(event: FleetEvent): Buffer {
    if (!this.byEvent.has(event)) {
      const data = JSON.stringify('kind' in event ? { ...event, item: this.shown(event.item) } : event);
      this.byEvent.set(event, Buffer.from(`data: ${data}\n\n`));
    }
    return this.byEvent.get(event)!;
  }
}

const SYNCED: FleetEvent = { type: 'synced' };

/**
 * Yields the changes for one viewer. Nothing is queued: each batch is the difference from the last snapshot that the
 * viewer got, so a slow viewer skips the states in between.
 */
export async function* batchesFor(
  feed: { next(): Promise<View> },
  includes: (change: Change) => boolean,
  wanted: () => Promise<boolean>,
  clock: Clock,
): AsyncGenerator<FleetEvent[]> {
  let shown: Snapshot['items'] = new Map();
  let [synced, syncedAt] = [SYNCED, 0];
  for (;;) {
    const snapshot = await feed.next().catch(messageOf);
    if (!(await wanted())) return;
    if (typeof snapshot === 'string') {
      syncedAt = 0;
      yield [{ type: 'unavailable', message: snapshot }];
      continue;
    }
    const changes: Change[] = [];
    const { unreadable } = snapshot;
    const lastSeen: [string, Change][] = [];
    for (const [id, change] of shown) {
      if (snapshot.items.has(id)) continue;
      if (isUnreadable(change, unreadable)) lastSeen.push([id, change]);
      else changes.push(snapshot.departed.get(id) ?? { ...change, type: 'removed' });
    }
    for (const [id, change] of snapshot.items) {
      if (!isDeepStrictEqual(shown.get(id), change)) changes.push(change);
    }
    shown = lastSeen.length > 0 ? new Map([...snapshot.items, ...lastSeen]) : snapshot.items;

    const included = changes.filter(includes);
    const before = synced;
    synced = unreadable.length > 0 ? { type: 'synced', unreadable } : SYNCED;
    const hasNews = included.length > 0 || !isDeepStrictEqual(before, synced);
    if (!hasNews && clock.now() - syncedAt < HEARTBEAT_MS) continue;
    yield [...included, synced];
    syncedAt = clock.now();
  }
}
