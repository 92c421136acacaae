import { type IncomingMessage, request as plainRequest } from 'node:http';
import { request as secureRequest } from 'node:https';
import { text } from 'node:stream/consumers';
import { messageOf, type Problem, TenureError } from '../model/problem';

export interface ClientOptions {
  /** Such as `http://127.0.0.1:7400`. */
  url: string;
  token: string;
}

export interface Page<Item> {
  items: Item[];
  /** Pass it back for the next page. Empty on the last. */
  continue: string;
}

interface Call {
  query?: object;
  body?: unknown;
  headers?: Record<string, string | undefined>;
}

const TIMEOUT_MS = 30_000;

/** Tenure's HTTP API. Every failure is a {@link TenureError}; a service that cannot be reached counts as 503. */
export class Http {
  private readonly base: URL;

  constructor(private readonly options: ClientOptions) {
    if (!/^https?:\/\//i.test(options.url) || !URL.canParse(options.url)) {
      throw new TenureError(400, `${options.url} is not a URL such as http://127.0.0.1:7400`);
    }
    this.base = new URL(options.url.replace(/\/*$/, '/'));
  }

  async send<Result>(method: string, path: string[], call: Call = {}): Promise<Result> {
    const { status, body } = await this.exchange(method, path, call).catch((error: unknown) => {
      throw new TenureError(503, `Cannot reach Tenure at ${this.base.origin}: ${messageOf(error)}`);
    });
    let document: unknown;
    try {
      document = JSON.parse(body);
    } catch {
      throw new TenureError(
        Math.max(status, 502),
        `${this.base.origin} answered with HTTP ${status}, and not as Tenure does.`,
      );
    }
    if (status < 300) return document as Result;
    const { detail = `HTTP ${status}`, errors } = document as Partial<Problem>;
    throw new TenureError(status, detail, errors);
  }

  private async exchange(
    method: string,
    path: string[],
    { query = {}, body, headers }: Call,
  ): Promise<{ status: number; body: string }> {
    // Joined as text, because a URL would resolve a name such as `..`.
    const search = new URLSearchParams(given(query)).toString();
    const options = {
      method,
      path: `${this.base.pathname}v1/${path.map(encodeURIComponent).join('/')}${search && `?${search}`}`,
      headers: Object.fromEntries(
        given({
          ...headers,
          authorization: `Bearer ${this.options.token}`,
          'content-type': body === undefined ? undefined : 'application/json',
        }),
      ),
      signal: AbortSignal.timeout(TIMEOUT_MS),
    };
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      (this.base.protocol === 'https:' ? secureRequest : plainRequest)(this.base, options, resolve)
        .on('error', reject)
        .end(JSON.stringify(body));
    });
    return { status: response.statusCode!, body: await text(response) };
  }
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
