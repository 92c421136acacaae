import type { JSONWebKeySet, JWTPayload, JWTVerifyGetKey } from 'jose';
import type { Configuration, ServerMetadata } from 'openid-client';
import type * as Undici from 'undici';
import type { Clock } from '../../../io/clock';
import { importModule } from '../../../io/import-module';
import type { Secrets } from '../../../io/secrets';
import { SharedPoll } from '../../../io/shared-poll';
import type { WorkloadIssuer } from '../../../model/access/oidc';
import { codeOf, messageOf, TenureError } from '../../../model/problem';
import { withFullStop } from '../../../model/text';
import { loadJose, loadOpenId } from './libraries';

export type IssuerSettings = Pick<WorkloadIssuer, 'issuer' | 'ca' | 'token' | 'keys'>;

const TIMEOUT_SECONDS = 5;
/** A key that the issuer has withdrawn stops counting after this time. */
const FRESH_MS = 300_000;
/** While the issuer is down, the tokens that it has issued go on working for this long. */
const STALE_MS = 3_600_000;
const RETRY_MS = 30_000;
/** Anybody can send a token with an unknown key, which must not flood the issuer. */
const READ_PAUSE_MS = 1_000;
const CLOCK_SKEW_SECONDS = 60;

interface Published {
  metadata?: ServerMetadata;
  keys: JWTVerifyGetKey;
  keyCount: number;
  readAt: number;
}

/** What one issuer publishes, and the check of its tokens. Nothing is asked of it until a request needs that. */
export class Issuer {
  private readonly poll: SharedPoll<Published>;
  private published?: Published;
  private failedAt = -Infinity;
  private agent?: { ca: string; dispatcher: Undici.Agent };

  constructor(
    private readonly settings: IssuerSettings,
    private readonly secrets: Secrets,
    private readonly clock: Clock,
  ) {
    this.poll = new SharedPoll(() => this.read(), clock);
  }

  /** Returns the claims of a token that this issuer has signed for this audience, and that is valid now. */
  async verify(token: string, audience: string): Promise<JWTPayload> {
    const { jwtVerify, errors } = await loadJose();
    const keyFor: JWTVerifyGetKey = async (...header) => {
      try {
        return await (await this.current()).keys(...header);
      } catch (error) {
        // An issuer begins to sign with a new key whenever it likes.
        if (!(error instanceof errors.JWKSNoMatchingKey)) throw error;
        return (await this.poll.next(READ_PAUSE_MS)).keys(...header);
      }
    };
    const { payload } = await jwtVerify(token, keyFor, {
      issuer: this.settings.issuer,
      audience,
      algorithms: ['RS', 'PS', 'ES']
        .flatMap((family) => [256, 384, 512].map((bits) => family + bits))
        .concat('EdDSA', 'Ed25519'),
      requiredClaims: ['exp', 'sub'],
      currentDate: new Date(this.clock.now()),
      clockTolerance: CLOCK_SKEW_SECONDS,
    }).catch((error: unknown) => {
      throw error instanceof TenureError ? error : refusalFor(error);
    });
    // The tolerance is for a token that is new, and not for one that is over.
    if (payload.exp! * 1_000 <= this.clock.now()) throw refusalFor({ code: 'ERR_JWT_EXPIRED' });
    // A provider signs its notices of a sign-out with the same key, and for the same audience.
    if (payload.events) throw new TenureError(401, 'That is no identity token.');
    return payload;
  }

  /** Tenure as a client of this issuer. */
  async client(clientId: string, secret: string | undefined): Promise<Configuration> {
    const [openId, { metadata }] = await Promise.all([loadOpenId(), this.current()]);
    const methods = metadata!.token_endpoint_auth_methods_supported ?? ['client_secret_basic'];
    const withSecret = methods.includes('client_secret_basic')
      ? openId.ClientSecretBasic
      : openId.ClientSecretPost;
    const client = new openId.Configuration(
      metadata!,
      clientId,
      undefined,
      secret ? withSecret(secret) : openId.None(),
    );
    client.timeout = TIMEOUT_SECONDS;
    client[openId.customFetch] = (url, request) => this.fetch(url, request);
    if (this.isOnLoopback) openId.allowInsecureRequests(client);
    return client;
  }

  /** What it publishes, as of a few minutes ago at most, unless it is down. */
  async current(): Promise<Published> {
    const { published } = this;
    const age = this.clock.monotonic() - (published?.readAt ?? -Infinity);
    const fallback = age < STALE_MS ? published : undefined;
    if (fallback && (age < FRESH_MS || this.clock.monotonic() - this.failedAt < RETRY_MS)) return fallback;
    return this.poll.next(0).catch((error: unknown) => fallback ?? Promise.reject(error as Error));
  }

  unreachable(error: unknown): TenureError {
    // An HTTP client's own message says no more than that the request has failed.
    const { cause } = error as Error;
    const why =
      cause instanceof Response
        ? `it answers with HTTP ${cause.status}`
        : messageOf(cause instanceof Error ? cause : error);
    return new TenureError(
      503,
      `Tenure cannot use the issuer ${this.settings.issuer}: ${withFullStop(why)} Tenure's own tokens still work.`,
    );
  }

  private get isOnLoopback(): boolean {
    return this.settings.issuer.startsWith('http:');
  }

  private async read(): Promise<Published> {
    const { createLocalJWKSet } = await loadJose();
    try {
      const { metadata, keySet } = await (this.settings.keys ? this.readGivenKeys() : this.discover());
      const keys = createLocalJWKSet(keySet);
      return (this.published = {
        metadata,
        keys,
        keyCount: keySet.keys.length,
        readAt: this.clock.monotonic(),
      });
    } catch (error) {
      this.failedAt = this.clock.monotonic();
      throw this.unreachable(error);
    }
  }

  private async readGivenKeys(): Promise<{ metadata?: ServerMetadata; keySet: JSONWebKeySet }> {
    return { keySet: jsonIn<JSONWebKeySet>(await this.secrets.text(this.settings.keys!), 'its keys are') };
  }

  /** An issuer of workloads' tokens has no endpoints but these two, and may ask for a token at both. */
  private async discover(): Promise<{ metadata?: ServerMetadata; keySet: JSONWebKeySet }> {
    const { issuer } = this.settings;
    const metadata = await this.get<ServerMetadata>(
      `${issuer.replace(/\/$/, '')}/.well-known/openid-configuration`,
    );
    if (metadata.issuer !== issuer) {
      throw new Error(`it calls itself ${metadata.issuer}, and the two must be the same`);
    }
    if (!metadata.jwks_uri?.startsWith(this.isOnLoopback ? 'http' : 'https://')) {
      throw new Error('it names no https address for its keys');
    }
    return { metadata, keySet: await this.get<JSONWebKeySet>(metadata.jwks_uri) };
  }

  private async get<Document>(url: string): Promise<Document> {
    const { token } = this.settings;
    const response = await this.fetch(url, {
      headers: token ? { authorization: `Bearer ${await this.secrets.line(token)}` } : {},
      redirect: 'manual',
      signal: this.clock.timeout(TIMEOUT_SECONDS * 1_000),
    });
    const text = await response.text();
    if (response.status !== 200) throw new Error(`${url} answers with HTTP ${response.status}`);
    return jsonIn(text, `${url} is`);
  }

  private async fetch(url: string, request: RequestInit): Promise<Response> {
    if (!this.settings.ca) return fetch(url, request);
    const [undici, ca] = await Promise.all([
      importModule<typeof Undici>('undici'),
      this.secrets.lines(this.settings.ca),
    ]);
    if (this.agent?.ca !== ca) this.agent = { ca, dispatcher: new undici.Agent({ connect: { ca } }) };
    const { dispatcher } = this.agent;
    return undici.fetch(url, {
      ...(request as Undici.RequestInit),
      dispatcher,
    });
  }
}

/** The parser's own message would quote the text. */
function jsonIn<Document>(text: string, subject: string): Document {
  try {
    return JSON.parse(text) as Document;
  } catch {
    throw new Error(`${subject} not JSON`);
  }
}

function refusalFor(error: unknown): TenureError {
  const { claim } = error as { claim?: string };
  const why =
    codeOf(error) === 'ERR_JWT_EXPIRED'
      ? 'has expired'
      : claim
        ? `has no valid ${claim} claim`
        : 'is not signed with a key of its issuer';
  return new TenureError(401, `The identity token ${why}.`);
}
