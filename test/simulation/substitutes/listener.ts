import type { Handler } from '../../support/listener';
import { Link } from '../kernel/link';
import { type HttpRequest, httpServers } from './http';

/** Serves a stand-in at this origin. Returns the network that leads to it. */
export function serveAt(origin: string, handler: Handler) {
  async function serve({ method, path, query, headers, body = '' }: HttpRequest) {
    const search = String(new URLSearchParams(query as Record<string, string>));
    const reply = await handler({
      method,
      url: path + (search && `?${search}`),
      headers: headers as never,
      ...(typeof body === 'string' ? { body } : { body: String(body), bytes: body }),
    });
    if (!reply) throw Object.assign(new Error('other side closed'), { code: 'ECONNRESET' });
    return reply;
  }
  const link = new Link();
  httpServers.set(origin, { link, serve });
  return link;
}

export async function listen(handler: Handler, tls?: object, port = 0) {
  // A server that has closed stays in the map, so no port is used twice.
  const url = `${tls ? 'https' : 'http'}://127.0.0.1:${port || 40_000 + httpServers.size}`;
  const link = serveAt(url, handler);
  return { url, close: async () => link.set('refusing') };
}
