import { createInterface } from 'node:readline';
import { Agent, type Dispatcher, ProxyAgent, request } from 'undici';
import type { Clock } from '../io/clock';
import { allPages, ReplyTooLarge, wasCutOff } from '../io/paging';
import { LIMITS } from '../model/limits';
import { messageOf } from '../model/problem';
import { shortened } from '../model/text';
import { PluginToken } from './exec-plugin';
import type { Kubeconfig } from './kubeconfig';
import type { KubeObject } from './objects';

interface Status {
  message?: string;
  reason?: string;
  details?: { name?: string; causes?: { reason?: string; message?: string; field?: string }[] };
}

/** An answer from the API server that is not a success. */
export class KubeError extends Error {
  constructor(
    readonly code: number,
    readonly status: Status,
  ) {
    super(`Kubernetes says: ${shortened(String(status.message ?? `HTTP ${code}`), 1_000)}`);
  }
}

/** The API server did not answer, and may be down. */
export class Unreachable extends Error {}

export function hasStatus(error: unknown, ...codes: number[]): error is KubeError {
  return error instanceof KubeError && codes.includes(error.code);
}

/** The call's result, or nothing if it is answered with one of these codes. */
export function ignoringStatus<Result>(codes: number[], call: Promise<Result>): Promise<Result | undefined> {
  return call.catch((error: unknown) => {
    if (hasStatus(error, ...codes)) return undefined;
    throw error;
  });
}

export interface WatchEvent<Item> {
  type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK' | 'ERROR';
  object: Item;
}

interface Call {
  /** Text is sent as it is, and anything else as JSON. */
  body?: object | string;
  query?: Record<string, string | undefined>;
  headers?: Record<string, string>;
  signal?: AbortSignal;
}

const TIMEOUT_MS = 10_000;
/** A connection is kept for this long, which is less than the usual load balancers allow. */
const IDLE_MS = 15_000;
/** Each watch is short, so that a dead connection or an expired credential is noticed soon. */
const WATCH_SECONDS = 20;

/** The few calls that Tenure makes to a Kubernetes API server. */
export class KubeApi {
  private readonly agent: Dispatcher;
  private readonly plugin?: PluginToken;

  constructor(
    readonly kubeconfig: Kubeconfig,
    readonly clock: Clock,
  ) {
    const { tls, proxy, exec } = kubeconfig;
    // A watch that is cut off at the limit is begun again, like one that has ended.
    const limits = { connections: 32, keepAliveTimeout: IDLE_MS, maxResponseSize: LIMITS.replyBytes };
    this.agent = proxy
      ? new ProxyAgent({ uri: proxy, requestTls: tls, ...limits })
      : new Agent({ connect: tls, ...limits });
    this.plugin = exec && new PluginToken(exec);
  }

  async call<Result>(method: Dispatcher.HttpMethod, path: string, call: Call = {}): Promise<Result> {
    const body = await this.open(method, path, { signal: this.clock.timeout(TIMEOUT_MS), ...call });
    return (await body.json().catch((error: unknown) => {
      throw wasCutOff(error) ? new ReplyTooLarge(this.kubeconfig.server) : this.withoutQuote(error);
    })) as Result;
  }

  /** The JSON parser quotes what it cannot read, which may be a Secret. */
  private withoutQuote(error: unknown): unknown {
    return (error as Error).name === 'SyntaxError'
      ? new Error(`The answer of ${this.kubeconfig.server} is not JSON.`)
      : error;
  }

  /** Reads something that is not JSON, such as a container's log. */
  async text(path: string, query: Call['query']): Promise<string> {
    const call = { query, headers: { accept: '*/*' }, signal: this.clock.timeout(TIMEOUT_MS) };
    return (await this.open('GET', path, call)).text();
  }

  /** Calls a subresource whose answer has no body. */
  async put(path: string, body: object): Promise<void> {
    const call = { body, headers: { accept: '*/*' }, signal: this.clock.timeout(TIMEOUT_MS) };
    await (await this.open('PUT', path, call)).dump();
  }

  find<Result>(path: string): Promise<Result | undefined> {
    return ignoringStatus([404], this.call<Result>('GET', path));
  }

  /** Changes an object, and returns it. The UID keeps the patch from hitting a newer object of the same name. */
  async patch<Item extends KubeObject>(
    { metadata }: Item,
    path: string,
    change: { metadata?: object; spec?: object; status?: object },
  ): Promise<Item> {
    const body = { ...change, metadata: { ...change.metadata, uid: metadata.uid } };
    return this.call<Item>('PATCH', path, {
      body,
      headers: { 'content-type': 'application/merge-patch+json' },
    });
  }

  /** Creates an object or updates it, by a server-side apply that wins any conflict. */
  async apply(path: string, body: Call['body'], fieldManager = 'tenure'): Promise<void> {
    await this.call('PATCH', path, {
      body,
      query: { fieldManager, force: 'true' },
      headers: { 'content-type': 'application/apply-patch+yaml' },
    });
  }

  /** Deletes an object. The UID keeps the request from hitting a newer object of the same name. */
  async delete({ metadata }: KubeObject, path: string, propagationPolicy?: 'Foreground'): Promise<void> {
    await ignoringStatus(
      [404, 409],
      this.call('DELETE', path, { body: { preconditions: { uid: metadata.uid }, propagationPolicy } }),
    );
  }

  async list<Item>(path: string, call: Call = {}): Promise<{ items: Item[]; resourceVersion: string }> {
    type Page = { items: Item[] | null; metadata: { continue?: string; resourceVersion: string } };
    let [limit, resourceVersion] = [500, ''];
    const read = (position: string | undefined): Promise<Page> =>
      this.call<Page>('GET', path, {
        ...call,
        query: { ...call.query, limit: String(limit), continue: position },
      }).catch((error: unknown) => {
        if (!(error instanceof ReplyTooLarge) || limit < 10) throw error;
        limit = Math.floor(limit / 4);
        return read(position);
      });
    const items = await allPages(this.kubeconfig.server, async (position) => {
      const page = await read(position);
      resourceVersion = page.metadata.resourceVersion;
      return { items: page.items ?? [], next: page.metadata.continue };
    });
    return { items, resourceVersion };
  }

  /** Yields the changes since a resource version, and ends after some seconds. */
  async *watch<Item>(path: string, resourceVersion: string, call: Call): AsyncGenerator<WatchEvent<Item>> {
    const query = {
      ...call.query,
      watch: 'true',
      allowWatchBookmarks: 'true',
      timeoutSeconds: String(WATCH_SECONDS),
      resourceVersion,
    };
    const body = await this.open('GET', path, {
      ...call,
      query,
      signal: this.clock.timeout(WATCH_SECONDS * 1_000 + 5_000),
    });
    body.on('error', () => {});
    const lines = createInterface(body);
    try {
      for await (const line of lines) yield JSON.parse(line) as WatchEvent<Item>;
    } catch (error) {
      throw this.withoutQuote(error);
    } finally {
      // A body that is cut short emits an error. An open reader would emit it too, to nobody, and so end the process.
      lines.close();
      body.destroy();
    }
  }

  private async open(
    method: Dispatcher.HttpMethod,
    path: string,
    { body, query = {}, headers, signal }: Call,
  ): Promise<Dispatcher.ResponseData['body']> {
    const { server } = this.kubeconfig;
    const token = (await this.plugin?.get()) ?? this.kubeconfig.token;
    const response = await request(server + path, {
      method,
      query: Object.fromEntries(Object.entries(query).filter(([, value]) => value !== undefined)),
      headers: {
        accept: 'application/json',
        'content-type': 'application/json',
        'user-agent': 'tenure',
        ...(token && { authorization: `Bearer ${token}` }),
        ...headers,
      },
      body: typeof body === 'string' ? body : JSON.stringify(body),
      dispatcher: this.agent,
      // Undici would close the connection after a DELETE with a body, and the next call would need a TLS handshake.
      reset: false,
      signal,
    }).catch((error: unknown) => {
      throw new Unreachable(`Cannot reach the cluster at ${server}: ${messageOf(error)}`, {
        cause: error,
      });
    });
    if (response.statusCode < 300) return response.body;
    if (response.statusCode === 401) this.plugin?.expire();
    const status = (await response.body.json().catch(() => undefined)) as
      (Status & { kind?: string }) | undefined;
    // An answer that is not a Status object comes from a proxy, so even a 404 says nothing about the object.
    if (status?.kind !== 'Status' && path.startsWith('/api/')) {
      throw new (response.statusCode >= 502 ? Unreachable : Error)(
        `${server} answered with HTTP ${response.statusCode}.`,
      );
    }
    throw new KubeError(response.statusCode, status ?? {});
  }
}
