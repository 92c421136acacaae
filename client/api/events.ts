import type { ServerResponse } from 'node:http';
import { Readable } from 'node:stream';
import { z } from 'zod';
import { type Change, type FleetEvent, KINDS } from '../../model/events';
import { oneOf } from '../../model/fields';
import { messageOf } from '../../model/problem';
import type { Access } from './access';
import type { Feed, Snapshot } from './feed';
import { withoutUserData } from './present';
import { refusals } from './problems';
import { type Api, flag, query } from './routing';

const HEARTBEAT_MS = 5_000;
/** A viewer that takes nothing for this long is dropped. Node waits twice as long if its last write had begun. */
const STALL_MS = 30_000;

export function eventRoutes(api: Api, feed: Feed, access: Access): void {
  const streams = new Set<ServerResponse>();
  api.addHook('preClose', async () => streams.forEach((stream) => stream.destroy()));

  api.get(
    '/events',
    {
      exposeHeadRoute: false,
      schema: {
        operationId: 'watch',
        summary: 'Everything that exists, and then each change, as server-sent events',
        querystring: query({
          kind: oneOf(...KINDS).optional(),
          userData: flag.describe('Include inline user data, for an admin token.'),
        }),
        response: {
          200: { description: 'OK', content: { 'text/event-stream': { schema: z.unknown() } } },
          ...refusals(),
        },
      },
    },
    async (request, reply) => {
      const { kind, userData } = request.query;
      const shown = (change: Change): Change =>
        userData && request.grant.role === 'admin'
          ? change
          : ({ ...change, item: withoutUserData(change.item) } as Change);
      // A token that has been withdrawn ends its streams.
      const wanted = async (): Promise<boolean> =>
        !reply.raw.destroyed && access.authenticate(request).then(Boolean, () => false);
      async function* frames(): AsyncGenerator<string> {
        yield 'retry: 1000\n\n';
        for await (const event of eventsFor(feed, (change) => !kind || change.kind === kind, wanted)) {
          yield `data: ${JSON.stringify('kind' in event ? shown(event) : event)}\n\n`;
        }
      }

      streams.add(reply.raw.setTimeout(STALL_MS, () => reply.raw.destroy()));
      reply.raw.on('close', () => streams.delete(reply.raw));
      return reply
        .type('text/event-stream')
        .header('x-accel-buffering', 'no')
        .send(Readable.from(frames(), { objectMode: false }));
    },
  );
}

/** Nothing queues for a viewer. It holds the snapshot that it was shown last, and a slow one skips those in between. */
export async function* eventsFor(
  feed: Pick<Feed, 'next'>,
  includes: (change: Change) => boolean,
  wanted: () => Promise<boolean>,
): AsyncGenerator<FleetEvent> {
  let shown: Snapshot['items'] = new Map();
  let syncedAt = 0;
  for (;;) {
    const snapshot = await feed.next().catch(messageOf);
    if (!(await wanted())) return;
    if (typeof snapshot === 'string') {
      syncedAt = 0;
      yield { type: 'unavailable', message: snapshot };
      continue;
    }
    const changes: Change[] = [];
    for (const [id, change] of shown) {
      if (!snapshot.items.has(id)) changes.push(snapshot.departed.get(id) ?? { ...change, type: 'removed' });
    }
    for (const [id, change] of snapshot.items) if (shown.get(id) !== change) changes.push(change);
    shown = snapshot.items;

    const news = changes.filter(includes);
    yield* news;
    if (news.length === 0 && Date.now() - syncedAt < HEARTBEAT_MS) continue;
    yield { type: 'synced' };
    syncedAt = Date.now();
  }
}
