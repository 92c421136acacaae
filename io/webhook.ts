// Posts a message to a receiver. Its URL can be a secret, so no error here has more of it than the host.
import { request } from 'undici';
import { type ReceiverSettings, webhookUrl } from '../model/notifications/schema';
import { codeOf } from '../model/problem';
import type { Clock } from './clock';
import { nameOf, type Secrets } from './secrets';

const TIMEOUT_SECONDS = 15;

export interface Message {
  id: string;
  contentType: string;
  body: string;
}

export class Refused extends Error {
  constructor(
    message: string,
    /** How long the receiver has asked Tenure to wait. */
    readonly retryAfterMs: number,
  ) {
    super(message);
  }
}

export class Webhook {
  private constructor(
    readonly url: URL,
    private readonly signer?: { sign(id: string, time: Date, body: string): string },
  ) {}

  /** Reads the receiver's secrets as they are now, and throws if one is missing or malformed. */
  static async open({ url, secret }: ReceiverSettings, secrets: Secrets): Promise<Webhook> {
    const address = typeof url === 'string' ? url : await secrets.line(url);
    if (typeof url !== 'string' && !webhookUrl.safeParse(address).success) {
      throw new Error(`${nameOf(url)} must hold a URL that starts with https:// or http://.`);
    }
    if (!secret) return new Webhook(new URL(address));
    const [key, { Webhook: Signer }] = await Promise.all([secrets.line(secret), import('standardwebhooks')]);
    try {
      return new Webhook(new URL(address), new Signer(key));
    } catch {
      throw new Error(`${nameOf(secret)} must hold a key in base64, as openssl rand -base64 32 prints one.`);
    }
  }

  /** Resolves if the receiver has accepted it. A redirect is not followed, because only the configuration names addresses. */
  async post({ id, contentType, body }: Message, clock: Clock): Promise<void> {
    const { origin, pathname, search, host, username, password } = this.url;
    const now = new Date(clock.now());
    const signal = clock.timeout(TIMEOUT_SECONDS * 1_000);
    const login = username && Buffer.from(decodeURIComponent(`${username}:${password}`)).toString('base64');
    const response = await request(origin + pathname + search, {
      method: 'POST',
      headers: {
        'content-type': contentType,
        'user-agent': 'tenure',
        'webhook-id': id,
        'webhook-timestamp': String(Math.floor(now.getTime() / 1_000)),
        ...(this.signer && { 'webhook-signature': this.signer.sign(id, now, body) }),
        ...(login && { authorization: `Basic ${login}` }),
      },
      body,
      signal,
    }).catch((error: unknown) => {
      const code = codeOf(error);
      throw new Error(
        signal.aborted
          ? `${host} has not answered within ${TIMEOUT_SECONDS} s.`
          : `Cannot reach ${host}: ${typeof code === 'string' ? code : 'its answer is not HTTP'}.`,
      );
    });
    await response.body.dump().catch(() => {});
    const { statusCode, headers } = response;
    if (statusCode < 300) return;
    const remedy = statusCode < 400 ? ' Tenure follows no redirect, so put the new address into url.' : '';
    throw new Refused(
      `${host} answers with HTTP ${statusCode}.${remedy}`,
      delayIn(String(headers['retry-after']), clock.now()),
    );
  }
}

/** `Retry-After` is a number of seconds or a date. The oldest form of a date names no zone, and is in GMT like the others. */
function delayIn(retryAfter: string, now: number): number {
  const ms = /^[\d.]+$/.test(retryAfter)
    ? Number(retryAfter) * 1_000
    : Date.parse(retryAfter.replace(/( GMT)?$/, ' GMT')) - now;
  return ms > 0 ? ms : 0;
}
