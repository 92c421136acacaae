// The routes by which the dashboard and `tenure login` get a session. They need no token.
import { z } from 'zod';
import { mapping } from '../../../model/manifests/fields';
import type { Api } from '../../http/routing';
import type { Sessions } from './sessions';

const text = z.string().max(32_768);

export function sessionRoutes(api: Api, sessions: Sessions): void {
  const taking = <Shape extends z.ZodRawShape>(
    shape: Shape,
  ): { schema: { hide: true; body: z.ZodObject<Shape, z.core.$strict> } } => ({
    schema: { hide: true, body: mapping(shape) },
  });

  api.get('/oidc', { schema: { hide: true } }, async () => ({ issuer: sessions.issuer }));

  // The provider takes only the addresses that are registered with it.
  const redirectUri = z.url({ protocol: /^https?$/, error: 'must be a URL' }).max(2_000);
  api.post('/oidc/authorize', taking({ redirectUri }), ({ body }) =>
    sessions.beginInBrowser(body.redirectUri),
  );
  api.post('/oidc/device', { schema: { hide: true } }, () => sessions.beginOnDevice());
  api.post('/oidc/login', taking({ attempt: text, query: text.optional() }), ({ body }) =>
    sessions.finish(body.attempt, body.query),
  );
  api.post('/oidc/renew', taking({ renewal: text }), ({ body }) => sessions.renew(body.renewal));
  api.post('/oidc/logout', taking({ token: text, renewal: text.optional() }), async ({ body }) => {
    await sessions.end(body);
    return {};
  });
}
