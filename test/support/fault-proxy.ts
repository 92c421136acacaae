import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { Agent, request } from 'undici';

export interface Request {
  method: string;
  url: string;
  headers: Record<string, string>;
  body: string;
}

export interface Reply {
  status: number;
  headers?: object;
  body: string;
}

/** Nothing stands for a connection that is dropped. */
export type Handler = (request: Request) => Promise<Reply | undefined>;
type Fault = (pass: () => ReturnType<Handler>, request: Request) => Reply | undefined | ReturnType<Handler>;

export const json = (status: number, body: object): Reply => ({
  status,
  headers: { 'content-type': 'application/json' },
  body: JSON.stringify(body),
});

export function forwardTo(origin: string, ca?: string) {
  const dispatcher = new Agent({ connect: { ca } });
  const without = (headers: object, ...names: string[]) =>
    Object.fromEntries(Object.entries(headers).filter(([name]) => !names.includes(name)));
  return async ({ method, url, headers, body }: Request): Promise<Reply> => {
    const answer = await request(origin + url, {
      method,
      body: body || undefined,
      headers: without(headers, 'host', 'connection', 'content-length', 'accept-encoding', 'expect'),
      dispatcher,
    });
    return {
      status: answer.statusCode,
      headers: without(answer.headers, 'content-length', 'transfer-encoding', 'connection'),
      body: await answer.body.text(),
    };
  };
}

/** Stands between Tenure and a platform, and lets a test do anything to the requests that it picks. */
export class FaultProxy {
  readonly requests: (Request & { at: number })[] = [];
  url = '';
  private readonly rules = new Set<{ picks: (request: Request) => boolean; fault: Fault }>();
  private server!: Server;

  private constructor(private readonly platform: Handler) {}

  static async start(platform: Handler, tls?: { cert: string; key: string }) {
    const proxy = new FaultProxy(platform);
    const serve = proxy.serve.bind(proxy);
    proxy.server = (tls ? createSecureServer(tls, serve) : createServer(serve)).listen(0, '127.0.0.1');
    proxy.server.keepAliveTimeout = 120_000;
    await once(proxy.server, 'listening');
    proxy.url = `${tls ? 'https' : 'http'}://127.0.0.1:${(proxy.server.address() as AddressInfo).port}`;
    return proxy;
  }

  /** Returns how to end the fault. */
  always(picks: (request: Request) => boolean, fault: Fault) {
    const rule = { picks, fault };
    this.rules.add(rule);
    return () => void this.rules.delete(rule);
  }

  /** Resolves when the request has come. */
  once(picks: (request: Request) => boolean, fault: Fault) {
    return new Promise<void>((resolve) => {
      const end = this.always(picks, (pass, request) => {
        end();
        resolve();
        return fault(pass, request);
      });
    });
  }

  close() {
    this.server.close();
    this.server.closeAllConnections();
  }

  private async serve(incoming: IncomingMessage, outgoing: ServerResponse) {
    try {
      const { method, url, headers } = incoming;
      const request = { method, url, headers, body: await text(incoming) } as Request;
      this.requests.push({ ...request, at: Date.now() });
      const pass = () => this.platform(request);
      const rule = [...this.rules].find(({ picks }) => picks(request));
      const reply = await (rule ? rule.fault(pass, request) : pass());
      if (reply) outgoing.writeHead(reply.status, { ...reply.headers }).end(reply.body);
      else outgoing.destroy();
    } catch (error) {
      outgoing.writeHead(502).end(String(error));
    }
  }
}
