import { createHash, createHmac, timingSafeEqual } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import type { FastifyRequest } from 'fastify';
import type { Clock } from '../../io/clock';
import { expiringMap } from '../../io/expiring-map';
import { newToken } from '../../io/ids';
import { isFromOwnAccount } from '../../io/socket-accounts';
import { ACCESS_ROLES, type Caller } from '../../model/access/caller';
import type { Rights } from '../../model/access/grants';
import { isConfined } from '../../model/access/scope';
import { TenureError } from '../../model/problem';

export interface Grant extends Pick<Caller, 'name'>, Rights {
  token: string;
  /**
   * Set for a token that ends with this process. It is a permanent token with the same rights, which a browser can be
   * given.
   */
  lasting?: string;
  /** Set for a session or an identity token. */
  expiresAt?: number;
}

declare module 'fastify' {
  interface FastifyRequest {
    grant: Grant;
  }
}

const CODE_LIFE_MS = 3_600_000;
const MOST_CODES = 1_000;

const digest = (text: string): Buffer => createHash('sha256').update(text).digest();

function bearerOf({ headers }: FastifyRequest): string {
  const [, token] = /^Bearer +(.+)$/i.exec(headers.authorization ?? '') ?? [];
  if (!token) throw new TenureError(401, 'The request needs the header Authorization: Bearer <token>.');
  return token;
}

/** Authenticates requests. Tenure uses no cookies, so a page on another site cannot act as the user. */
export class Access {
  private readonly codes = expiringMap<{ grant: Grant; ownerOnly: boolean }>(
    CODE_LIFE_MS,
    () => this.clock.now(),
    MOST_CODES,
  );

  /** Both are asked at each request, so that a token can be rotated. */
  constructor(
    private readonly grants: () => Promise<Grant[]>,
    private readonly metricsTokens: () => Promise<string[]>,
    private readonly clock: Clock,
    /** Takes the tokens of single sign-on, and returns nothing for any other. */
    private readonly signedIn?: (token: string) => Promise<Grant | undefined>,
  ) {}

  async authenticate(request: FastifyRequest): Promise<Grant> {
    return this.byToken(bearerOf(request));
  }

  /** Tenure's own tokens come first, so that they work whatever an issuer does. */
  async byToken(token: string): Promise<Grant> {
    return (await this.find(token, (grant) => grant.token)) ?? (await this.signedIn?.(token)) ?? wrongToken();
  }

  /** The metrics name every provider, pool and cluster, so a confined token does not get them. */
  async authenticateScraper(request: FastifyRequest): Promise<void> {
    const given = digest(bearerOf(request));
    if ((await this.metricsTokens()).some((token) => timingSafeEqual(digest(token), given))) return;
    request.grant = await this.authenticate(request);
    requireUnconfined(request.grant);
  }

  /** Whether the token still exists, with just these rights. Whatever outlasts a request ends when it does not. */
  async stillHolds(grant: Grant): Promise<boolean> {
    if (grant.expiresAt !== undefined) {
      return this.byToken(grant.token).then(
        (now) => isDeepStrictEqual(now, grant),
        // An outage ends nothing early.
        (error: unknown) =>
          error instanceof TenureError && error.status >= 429 && this.clock.now() < grant.expiresAt!,
      );
    }
    return (await this.grants()).some((each) => isDeepStrictEqual(each, grant));
  }

  /**
   * The Temporal UI sends no token to a codec server, so this ticket goes into the codec's path. It gives access to
   * nothing else.
   */
  ticketOf({ token, lasting = token }: Grant): string {
    return createHmac('sha256', lasting).update('codec').digest('base64url');
  }

  async byTicket(ticket: string): Promise<Grant> {
    return (await this.find(ticket, (grant) => this.ticketOf(grant))) ?? wrongToken();
  }

  /**
   * Issues a sign-in code. A browser's history keeps every address, so the address holds a code that works once, and
   * not the token. One that may end up in a log is `ownerOnly`: it works only for the account that runs Tenure.
   */
  issueCode(grant: Grant, { ownerOnly = false } = {}): string {
    const code = newToken();
    this.codes.set(code, { grant, ownerOnly });
    return code;
  }

  async redeem(code: string, { socket }: FastifyRequest): Promise<string> {
    if (this.codes.get(code)?.ownerOnly && !(await isFromOwnAccount(socket))) {
      throw new TenureError(
        401,
        'That sign-in link works only for the account that runs Tenure. Run tenure dashboard for another.',
      );
    }
    const issued = this.codes.get(code);
    this.codes.delete(code);
    if (issued && (await this.stillHolds(issued.grant))) {
      return issued.grant.lasting ?? issued.grant.token;
    }
    throw new TenureError(401, 'That sign-in link has been used, or has expired.');
  }

  private async find(given: string, secretOf: (grant: Grant) => string): Promise<Grant | undefined> {
    const wanted = digest(given);
    const [grant] = (await this.grants()).filter((each) => timingSafeEqual(digest(secretOf(each)), wanted));
    return grant;
  }
}

function wrongToken(): never {
  throw new TenureError(401, 'The token is wrong.');
}

export function requireRole({ name, role }: Grant, needed: Grant['role']): void {
  if (ACCESS_ROLES.indexOf(role) <= ACCESS_ROLES.indexOf(needed)) return;
  const limit =
    role === 'operator'
      ? "is an operator's, which may scale, drain, reboot, restart and roll back, and change nothing else"
      : 'is read-only';
  throw new TenureError(403, `The token ${name} ${limit}.`);
}

/** For what spans the whole installation. */
export function requireUnconfined(grant: Grant): void {
  if (isConfined(grant)) {
    throw new TenureError(
      403,
      `The token ${grant.name} is confined to some clusters or providers, and this concerns all.`,
    );
  }
}
