import { createHash } from 'node:crypto';
import { type Dispatcher, request } from 'undici';
import { z } from 'zod';
import {
  Backoff,
  type CallKind,
  codeOf,
  messageOf,
  milliseconds,
  nameOf,
  type ProviderContext,
  ReplyTooLarge,
  Throttled,
  wasCutOff,
} from '..';
import { ProxmoxError } from './errors';
import type { ProxmoxOptions } from './schema';

export type Parameters = Record<string, string | number | undefined>;
type Method = 'GET' | 'POST' | 'PUT' | 'DELETE';

const TOKEN = /^(?:PVEAPIToken=)?([!-~]+@[\w.-]+![\w.-]+=[\w-]+)$/;
const TASK_POLL = { firstMs: 50, longestMs: 2_000, factor: 1.5 };

const reply = z.object({
  data: z.unknown(),
  message: z.string().optional(),
  errors: z.record(z.string(), z.unknown()).optional(),
});
const upid = z.string().startsWith('UPID:');
const taskStatus = z.object({ status: z.string(), exitstatus: z.string().optional() });
const taskLog = z.array(z.object({ t: z.string() }));

/** Builds a path in which each value stays one segment. */
export const path = (parts: TemplateStringsArray, ...values: (string | number)[]): string =>
  String.raw(parts, ...values.map(encodeURIComponent));

/** The API as one node serves it. That node passes each call on to the node in its path. */
export class Endpoint {
  constructor(
    readonly url: string,
    private readonly kind: CallKind,
    private readonly dispatcher: Dispatcher,
    private readonly settings: ProxmoxOptions,
    private readonly context: ProviderContext,
  ) {}

  get<Result>(schema: z.ZodType<Result>, to: string, parameters: Parameters = {}): Promise<Result> {
    return this.call(schema, 'GET', to, parameters);
  }

  async put(to: string, parameters: Parameters): Promise<void> {
    await this.call(z.unknown(), 'PUT', to, parameters);
  }

  /** Begins a task and waits for its end, because it can fail after its answer. */
  async task(method: Method, to: string, parameters: Parameters = {}): Promise<void> {
    await this.follow(await this.call(upid, method, to, parameters));
  }

  /** Proxmox's parser needs a length, the fields in this order, and the file last. So the form is written by hand. */
  async upload(to: string, filename: string, image: Buffer): Promise<void> {
    const boundary = this.context.clock.chance.uuid();
    const part = (rest: string): string => `--${boundary}\r\nContent-Disposition: form-data; name=${rest}`;
    const head = [
      part('"content"\r\n\r\niso'),
      part('"checksum-algorithm"\r\n\r\nsha256'),
      part(`"checksum"\r\n\r\n${createHash('sha256').update(image).digest('hex')}`),
      part(`"filename"; filename="${filename}"\r\nContent-Type: application/octet-stream\r\n\r\n`),
    ].join('\r\n');
    const body = Buffer.concat([Buffer.from(head), image, Buffer.from(`\r\n--${boundary}--\r\n`)]);
    await this.follow(
      await this.send(upid, 'POST', to, { type: `multipart/form-data; boundary=${boundary}`, body }),
    );
  }

  private async follow(id: string): Promise<void> {
    // A task's node need not be the one that was called.
    const [, node = '', , , , type] = id.split(':');
    const task = path`/nodes/${node}/tasks/${id}`;
    for (const backoff = new Backoff(TASK_POLL); ;) {
      await this.context.clock.sleep(backoff.next(), this.context.signal());
      const { status, exitstatus = 'unexpected status' } = await this.get(taskStatus, `${task}/status`);
      if (status === 'running') continue;
      if (/^(OK|WARNINGS: \d+)$/.test(exitstatus)) return;
      // The cause of a failed start or migration is only in the log.
      const log = await this.get(taskLog, `${task}/log`, { limit: 5_000 }).catch(() => []);
      const cause = log.map(({ t }) => t).filter((line) => !/^(TASK |transferred |no content)/.test(line));
      const ending = cause.length > 0 ? `. Its log ends: ${cause.slice(-3).join(' ')}` : '';
      throw new ProxmoxError(`Proxmox's task ${type} on ${node} has failed: ${exitstatus}${ending}`, 500);
    }
  }

  private call<Result>(
    schema: z.ZodType<Result>,
    method: Method,
    to: string,
    parameters: Parameters,
  ): Promise<Result> {
    const form = new URLSearchParams(
      Object.entries(parameters).flatMap(([key, value]): [string, string][] =>
        value === undefined ? [] : [[key, String(value)]],
      ),
    ).toString();
    return method === 'GET' || method === 'DELETE'
      ? this.send(schema, method, form ? `${to}?${form}` : to)
      : this.send(schema, method, to, { type: 'application/x-www-form-urlencoded', body: form });
  }

  private async send<Result>(
    schema: z.ZodType<Result>,
    method: Method,
    to: string,
    content?: { type: string; body: string | Buffer },
  ): Promise<Result> {
    const { url, dispatcher, settings, context } = this;
    const headers = { authorization: `PVEAPIToken=${await this.token()}`, 'content-type': content?.type };
    const { status, text } = await context.limited(this.kind, async () => {
      const signal = context.clock.timeout(milliseconds(settings.timeout));
      const answer = await request(`${url}/api2/json${to}`, {
        method,
        headers,
        body: content?.body,
        dispatcher,
        signal,
      })
        .then(async ({ statusCode, body }) => ({ status: statusCode, text: await body.text() }))
        .catch((error: unknown) => {
          if (wasCutOff(error)) throw new ReplyTooLarge(`Proxmox at ${url}`);
          const cause = signal.aborted ? `no answer within ${settings.timeout}` : messageOf(error);
          const advice = /^UNABLE_TO_|SELF_SIGNED/.test(String(codeOf(error)))
            ? ". Set ca to a copy of the cluster's /etc/pve/pve-root-ca.pem"
            : '';
          throw new ProxmoxError(`Cannot reach Proxmox at ${url}: ${cause}${advice}.`);
        });
      if (answer.status === 429) throw new Throttled(`${url} answered with HTTP 429.`);
      return answer;
    });
    const body = reply.safeParse(parseJson(text)).data;
    const call = `${method} ${to.split('?')[0]}`;
    if (status !== 200) throw new ProxmoxError(this.explain(call, status, body), status);
    const data = schema.safeParse(body?.data);
    if (body && data.success) return data.data;
    throw new ProxmoxError(`The answer of ${url} to ${call} is not Proxmox's.`, status);
  }

  private explain(call: string, status: number, body: z.output<typeof reply> | undefined): string {
    if (status === 401) return `Proxmox at ${this.url} refuses the token. It may be wrong, or have expired.`;
    if (status >= 595) return `Proxmox at ${this.url} cannot pass ${call} on to its node (HTTP ${status}).`;
    if (!body?.message) return `${this.url} answered ${call} with HTTP ${status}.`;
    const errors = Object.entries(body.errors ?? {}).map(
      ([name, error]) => ` ${name}: ${String(error).trim()}`,
    );
    return `Proxmox refuses ${call}: ${body.message.trim()}${errors.join(';')}`;
  }

  private async token(): Promise<string> {
    const [, token] = TOKEN.exec(await this.context.secrets.line(this.settings.token)) ?? [];
    if (token) return token;
    throw new Error(`${nameOf(this.settings.token)} must have the form USER@REALM!NAME=SECRET.`);
  }

  /** The part of the token that is no secret, as it ends the ID of each of its tasks. */
  async tokenId(): Promise<string> {
    return (await this.token()).replace(/=[^=]*$/, '');
  }
}

export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
