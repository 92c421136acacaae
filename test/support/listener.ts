import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';

export interface Request {
  method: string;
  url: string;
  headers: Record<string, string>;
  body: string;
  /** The body as it was sent, for one that is no text. */
  bytes?: Buffer;
}

export interface Reply {
  status: number;
  headers?: object;
  body: string;
}

/** Nothing stands for a connection that is dropped. */
export type Handler = (request: Request) => Promise<Reply | undefined>;

export interface Listener {
  url: string;
  close(): Promise<void>;
}

/** Serves a stand-in on loopback. The simulation has a substitute for this, which needs no socket. */
export async function listen(
  handler: Handler,
  tls?: { cert: string; key: string },
  port = 0,
): Promise<Listener> {
  async function serve(incoming: IncomingMessage, outgoing: ServerResponse) {
    try {
      const { method, url, headers } = incoming;
      const bytes = await buffer(incoming);
      const reply = await handler({ method, url, headers, body: bytes.toString(), bytes } as Request);
      if (reply) outgoing.writeHead(reply.status, { ...reply.headers }).end(reply.body);
      else outgoing.destroy();
    } catch (error) {
      outgoing.writeHead(502).end(String(error));
    }
  }
  const server = (tls ? createSecureServer(tls) : createServer()).on(
    'request',
    (...both) => void serve(...both),
  );
  server.keepAliveTimeout = 120_000;
  await once(server.listen(port, '127.0.0.1'), 'listening');
  return {
    url: `${tls ? 'https' : 'http'}://127.0.0.1:${(server.address() as AddressInfo).port}`,
    close: () => new Promise((resolve) => server.close(() => resolve()).closeAllConnections()),
  };
}
