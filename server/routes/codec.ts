import type { Payload, PayloadCodec } from '@temporalio/common';
import { z } from 'zod';
import { TenureError } from '../../model/problem';
import { type Access, requireAdmin } from '../access';
import type { Api } from '../routing';

const BODY_BYTES = 16 * 2 ** 20;

const payloads = z.object({
  payloads: z.array(
    z.object({ metadata: z.record(z.string(), z.base64()).default({}), data: z.base64().nullish() }),
  ),
});
type Written = z.output<typeof payloads>['payloads'][number];

const mapValues = <From, To>(record: Record<string, From>, change: (value: From) => To): Record<string, To> =>
  Object.fromEntries(Object.entries(record).map(([key, value]) => [key, change(value)]));
const bytes = (text: string): Buffer => Buffer.from(text, 'base64');
const base64 = (data: Uint8Array): string => Buffer.from(data).toString('base64');
const read = ({ metadata, data }: Written): Payload => ({
  metadata: mapValues(metadata, bytes),
  data: bytes(data ?? ''),
});
const write = ({ metadata, data }: Payload): Written => ({
  metadata: mapValues(metadata ?? {}, base64),
  data: data && base64(data),
});

/**
 * Serves Temporal's codec server protocol. It is for admins only, because payloads hold user data. The Temporal UI is
 * the only other origin that may call it.
 */
export function codecRoutes(api: Api, access: Access, codec: PayloadCodec, uiUrl: string | undefined): void {
  const ui = uiUrl && new URL(uiUrl).origin;
  api.addHook('onRequest', async (request, reply) => {
    reply.header('vary', 'origin');
    if (
      ui &&
      request.headers.origin?.replace('//localhost:', '//127.0.0.1:') ===
        ui.replace('//localhost:', '//127.0.0.1:')
    ) {
      reply.header('access-control-allow-origin', request.headers.origin);
      reply.header('access-control-allow-headers', 'authorization, content-type, x-namespace');
    }
    if (request.method === 'OPTIONS') return;
    const { ticket } = request.params as { ticket?: string };
    requireAdmin(await (ticket ? access.byTicket(ticket) : access.authenticate(request)));
  });

  for (const action of ['encode', 'decode'] as const) {
    for (const path of [`/${action}`, `/:ticket/${action}`]) {
      api.options(path, { schema: { hide: true } }, (_, reply) => reply.code(204).send());
      api.post(path, { bodyLimit: BODY_BYTES, schema: { hide: true, body: payloads } }, async ({ body }) => {
        const changed = await codec[action](body.payloads.map(read)).catch((error: unknown) => {
          throw error instanceof TenureError ? error : new TenureError(400, 'A payload has been damaged.');
        });
        return { payloads: changed.map(write) };
      });
    }
  }
}
