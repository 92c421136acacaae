// This file also runs in a browser, because the dashboard is built on it.
import { createParser } from 'eventsource-parser';
import type { UnreadableMachine } from '../model/machine/unreadable';
import { messageOf, type Problem, TenureError } from '../model/problem';

export interface Page<Item> {
  items: Item[];
  /** Pass it back for the next page. Empty on the last. */
  continue: string;
  /** In a list of machines that may be partial: those that it lacks. */
  unreadable?: UnreadableMachine[];
}

/** How requests reach the service. */
export interface Transport {
  /** The service's address, as error messages show it. */
  origin: string;
  /** `path` is relative to the service's address. */
  exchange(request: {
    method: string;
    path: string;
    headers: Record<string, string>;
    body?: string;
    signal: AbortSignal;
  }): Promise<{ status: number; bytes: Bytes }>;
}

type Bytes = AsyncIterable<Uint8Array>;

export interface Call {
  query?: object;
  body?: unknown;
  headers?: Record<string, string | undefined>;
  /** For the routes that give a session, which are outside `v1` and take no token. */
  isAnonymous?: boolean;
}

/** A function is asked before each request, for a token that is renewed. */
export type Token = string | (() => Promise<string>);

export const STREAM_ENDED = 'the stream has ended';

const TIMEOUT_MS = 30_000;
/**
 * A stream that is silent for this long is dead. The service sends an event every five seconds, and needs up to eight
 * to notice that Temporal is down.
 */
const SILENCE_MS = 15_000;

/** Tenure's HTTP API. Every failure is a {@link TenureError}; a service that cannot be reached counts as 503. */
export class Http {
  constructor(
    private readonly transport: Transport,
    private readonly token: Token,
    private readonly beforeChange?: () => void,
  ) {}

  async send<Result>(method: string, path: string[], call: Call = {}): Promise<Result> {
    const { status, bytes } = await this.open(method, path, call, AbortSignal.timeout(TIMEOUT_MS));
    return this.documentOf<Result>(status, bytes);
  }

  /** Like {@link send}, for a GET whose answer is plain text. */
  async text(path: string[], call: Call = {}): Promise<string> {
    const { status, bytes } = await this.open('GET', path, call, AbortSignal.timeout(TIMEOUT_MS));
    return status === 200 ? this.bodyOf(bytes) : this.documentOf(status, bytes);
  }

  /** Server-sent events, until the signal aborts. A stream that ends or falls silent is a failure. */
  async *stream<Event>(path: string[], call: Call, signal?: AbortSignal): AsyncGenerator<Event> {
    const events: Event[] = [];
    const parser = createParser({ onEvent: ({ data }) => events.push(JSON.parse(data) as Event) });
    try {
      for await (const chunk of textOf(this.download(path, call, signal))) {
        parser.feed(chunk);
        yield* events.splice(0);
      }
      throw new Error(STREAM_ENDED);
    } catch (error) {
      if (!signal?.aborted) throw this.failure(error);
    }
  }

  /** The answer to a GET, however long it takes. One that falls silent is a failure. */
  async *download(path: string[], call: Call = {}, signal?: AbortSignal): AsyncGenerator<Uint8Array> {
    const connection = new AbortController();
    const hangUp = (): void => connection.abort();
    const giveUp = (): void => connection.abort(new DOMException('', 'TimeoutError'));
    let silence = setTimeout(giveUp, SILENCE_MS);
    signal?.addEventListener('abort', hangUp);
    try {
      signal?.throwIfAborted();
      const { status, bytes } = await this.open('GET', path, call, connection.signal);
      if (status !== 200) await this.documentOf(status, bytes);
      for await (const chunk of bytes) {
        clearTimeout(silence);
        yield chunk;
        silence = setTimeout(giveUp, SILENCE_MS);
      }
    } catch (error) {
      throw this.failure(connection.signal.reason ?? error);
    } finally {
      clearTimeout(silence);
      signal?.removeEventListener('abort', hangUp);
      hangUp();
    }
  }

  private async open(
    method: string,
    path: string[],
    { query = {}, body, headers, isAnonymous }: Call,
    signal: AbortSignal,
  ): ReturnType<Transport['exchange']> {
    const authorization = isAnonymous
      ? undefined
      : `Bearer ${typeof this.token === 'string' ? this.token : await this.token()}`;
    if (method !== 'GET' && !isAnonymous && !(query as { dryRun?: boolean }).dryRun) this.beforeChange?.();
    // The path is joined as text, because `URL` would resolve a name such as `..`.
    const search = new URLSearchParams(given(query)).toString();
    const contentType = body === undefined ? undefined : 'application/json';
    return this.transport
      .exchange({
        method,
        path: `${isAnonymous ? '' : 'v1/'}${path.map(encodeURIComponent).join('/')}${search && `?${search}`}`,
        headers: Object.fromEntries(given({ ...headers, authorization, 'content-type': contentType })),
        body: JSON.stringify(body),
        signal,
      })
      .catch((error: unknown) => Promise.reject(this.failure(error)));
  }

  private async bodyOf(bytes: Bytes): Promise<string> {
    const chunks: Uint8Array[] = [];
    try {
      for await (const chunk of bytes) chunks.push(chunk);
    } catch (error) {
      throw this.failure(error);
    }
    // Node decodes a whole text faster than a stream of pieces.
    return new TextDecoder().decode(joined(chunks));
  }

  private async documentOf<Result>(status: number, bytes: Bytes): Promise<Result> {
    const body = await this.bodyOf(bytes);
    let document: unknown;
    try {
      document = JSON.parse(body);
    } catch {
      throw new TenureError(
        Math.max(status, 502),
        `${this.transport.origin} answered with HTTP ${status}, and not as Tenure does.`,
      );
    }
    if (status < 300) return document as Result;
    const { detail = `HTTP ${status}`, errors } = document as Partial<Problem>;
    throw new TenureError(status, detail, errors);
  }

  private failure(error: unknown): TenureError {
    if (error instanceof TenureError) return error;
    const cause = /^(Timeout|Abort)Error$/.test((error as Error).name)
      ? 'it does not answer'
      : messageOf(error);
    return new TenureError(503, `Cannot reach Tenure at ${this.transport.origin}: ${cause}`);
  }
}

async function* textOf(bytes: Bytes): AsyncGenerator<string> {
  const decoder = new TextDecoder();
  for await (const chunk of bytes) yield decoder.decode(chunk, { stream: true });
  yield decoder.decode();
}

function joined(chunks: Uint8Array[]): Uint8Array {
  const whole = new Uint8Array(chunks.reduce((length, chunk) => length + chunk.length, 0));
  let offset = 0;
  for (const chunk of chunks) {
    whole.set(chunk, offset);
    offset += chunk.length;
  }
  return whole;
}

function given(fields: object): [string, string][] {
  return Object.entries(fields).flatMap(([name, value]) =>
    value === undefined || value === false ? [] : [[name, String(value)]],
  );
}

/** The call's result, or nothing if it is refused with this status. */
export function unless<Result>(status: number, call: Promise<Result>): Promise<Result | undefined> {
  return call.catch((error: unknown) => {
    if (error instanceof TenureError && error.status === status) return undefined;
    throw error;
  });
}
