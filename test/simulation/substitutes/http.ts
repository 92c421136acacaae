// Takes the place of undici, and leads each request to a server of the simulation.
import { Readable } from 'node:stream';
import { Link } from '../kernel/link';
import type { Process } from '../kernel/process';

export interface HttpRequest {
  method: string;
  path: string;
  query: Record<string, string | undefined>;
  headers: Record<string, string | undefined>;
  body?: string;
  /** What the caller's agent was made with, such as its certificate. */
  tls?: Record<string, unknown>;
  signal?: AbortSignal;
  caller?: Process;
}

export interface HttpResponse {
  status: number;
  headers?: object;
  body: string | Readable;
}

export interface HttpServer {
  link: Link;
  serve(request: HttpRequest): HttpResponse | Promise<HttpResponse>;
}

/** By origin, such as `https://prod.example:6443`. */
export const httpServers = new Map<string, HttpServer>();

const NOBODY = { link: Object.assign(new Link(), { state: 'refusing' }) } as HttpServer;

export class Agent {
  constructor(readonly options: { connect?: HttpRequest['tls']; maxResponseSize?: number } = {}) {}
  async close() {}
  async destroy() {}
}

export const ProxyAgent = Agent;

type Options = Partial<Pick<HttpRequest, 'method' | 'query' | 'headers' | 'body' | 'signal'>> & {
  dispatcher?: Agent;
};

export async function request(url: string | URL, options: Options = {}) {
  const { method = 'GET', headers = {}, body, signal, dispatcher } = options;
  const [, origin, path, search] = /^(\w+:\/\/[^/]+)([^?]*)\??(.*)$/.exec(String(url))!;
  const query = search
    ? { ...Object.fromEntries(new URLSearchParams(search)), ...options.query }
    : options.query;
  const server = httpServers.get(origin!) ?? NOBODY;
  const tls = dispatcher?.options.connect;
  const response = await server.link.call(
    (caller) => server.serve({ method, path: path!, query: query ?? {}, headers, body, tls, signal, caller }),
    signal,
  );
  // A connection that has broken before the headers arrive fails the request, which then has no body.
  if (response.body instanceof Readable && response.body.errored) throw response.body.errored;
  if (
    typeof response.body === 'string' &&
    response.body.length > (dispatcher?.options.maxResponseSize ?? Infinity)
  ) {
    throw Object.assign(new Error('Response content exceeded max size'), {
      code: 'UND_ERR_RES_EXCEEDED_MAX_SIZE',
    });
  }
  return {
    statusCode: response.status,
    headers: response.headers ?? {},
    body: readable(response.body, signal),
  };
}

function readable(body: HttpResponse['body'], signal?: AbortSignal) {
  const text = async () => (typeof body === 'string' ? body : (await body.toArray()).join(''));
  const methods = {
    text,
    json: async () => JSON.parse(await text()),
    bytes: async () => Buffer.from(await text()),
    dump: async () => {},
  };
  if (!(body instanceof Readable)) return methods;
  const abort = () => body.destroy(signal!.reason);
  signal?.addEventListener('abort', abort);
  return Object.assign(
    body.once('close', () => signal?.removeEventListener('abort', abort)),
    methods,
  );
}
