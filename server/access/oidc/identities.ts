// Who somebody is by the word of an issuer, and what the grants give them.
import { isDeepStrictEqual } from 'node:util';
import type { Clock } from '../../../io/clock';
import type { Secrets } from '../../../io/secrets';
import { combined, type Rights } from '../../../model/access/grants';
import {
  type Claims,
  type GrantSettings,
  matches,
  type OidcSettings,
  rightsOfGrant,
  type SignInSettings,
  signInSettingsIn,
  trustedClaims,
} from '../../../model/access/oidc';
import { TenureError } from '../../../model/problem';
import { printable, shortened } from '../../../model/text';
import type { Grant } from '..';
import { IdentityProvider } from './identity-provider';
import { Issuer, type IssuerSettings } from './issuer';
import { loadJose } from './libraries';

/** The part of the configuration that this needs. */
export interface IdentitySettings {
  oidc?: OidcSettings;
  tokens: Record<string, unknown>;
  secrets: Secrets;
}

const NAME_LENGTH = 200;

/** Somebody is known, and no grant is for them. The audit trail names them all the same. */
export class NoGrant extends TenureError {
  constructor(readonly who: string) {
    super(
      403,
      `You are signed in as ${who}, and no grant of this installation matches you. Ask an admin for one.`,
    );
  }
}

export function rightsFrom(who: string, grants: GrantSettings[]): Rights {
  const rights = combined(grants.map(rightsOfGrant));
  if (!rights) throw new NoGrant(who);
  return rights;
}

export const grantsFor = (claims: Claims, grants: GrantSettings[]): GrantSettings[] =>
  grants.filter((each) => matches(each.claims, trustedClaims(claims)));

export class Identities {
  private readonly issuers: { settings: IssuerSettings; issuer: Issuer }[] = [];

  /** `settings` is asked at each request, so that a change to a grant holds at once. */
  constructor(
    private readonly settings: () => IdentitySettings,
    private readonly clock: Clock,
  ) {}

  /** It is undefined if people cannot sign in here. */
  get signInSettings(): SignInSettings | undefined {
    return signInSettingsIn(this.settings().oidc);
  }

  async provider(settings: SignInSettings): Promise<IdentityProvider> {
    const issuer = this.issuerOf(settings);
    const { clientId, clientSecret } = settings;
    const secret = await Promise.resolve(clientSecret && this.settings().secrets.line(clientSecret)).catch(
      (error: unknown) => Promise.reject(issuer.unreachable(error)),
    );
    return new IdentityProvider(settings, issuer, await issuer.client(clientId, secret));
  }

  /** Returns nothing if the token is no identity token at all. Only an issuer that the configuration lists is ever asked. */
  async authenticate(token: string): Promise<Grant | undefined> {
    const { oidc } = this.settings();
    const claimed = oidc && (await unverifiedClaimsIn(token));
    if (!claimed) return undefined;
    const people = this.signInSettings;
    const listed = [
      ...(oidc.workloads ?? []).map((each) => ({
        ...each,
        nameOf: ({ sub }: Claims) => fitted(`${each.name ?? new URL(each.issuer).host}:${String(sub)}`),
      })),
      ...(people
        ? [{ ...people, audience: people.clientId, nameOf: (claims: Claims) => this.nameOf(claims) }]
        : []),
    ].filter(({ issuer }) => issuer === claimed.iss);
    if (listed.length === 0) {
      throw new TenureError(
        401,
        'The identity token is from an issuer that the configuration does not list.',
      );
    }
    const entry = listed.find(({ audience }) => [claimed.aud].flat().includes(audience));
    if (!entry) {
      const wanted = listed.map(({ audience }) => audience).join(' or ');
      throw new TenureError(401, `The identity token is for another audience. It must be for ${wanted}.`);
    }
    const claims = await this.issuerOf(entry).verify(token, entry.audience);
    const name = entry.nameOf(claims);
    return {
      name,
      token,
      expiresAt: claims.exp! * 1_000,
      ...rightsFrom(name, grantsFor(claims, entry.grants)),
    };
  }

  /** A name decides whose a cluster is, so nobody may get that of a token, a workflow or a workload. */
  nameOf(claims: Claims): string {
    const { oidc, tokens } = this.settings();
    const given = trustedClaims(claims)[oidc!.nameClaim];
    const name = typeof given === 'string' && given ? given : String(claims.sub);
    return fitted(/^[^\s:/@]+@[^\s:/@]+$/.test(name) && !Object.hasOwn(tokens, name) ? name : `oidc:${name}`);
  }

  issuerOf({ issuer: url, ca, token, keys }: IssuerSettings): Issuer {
    const settings = { issuer: url, ca, token, keys };
    const known = this.issuers.find((each) => isDeepStrictEqual(each.settings, settings));
    if (known) return known.issuer;
    const issuer = new Issuer(settings, this.settings().secrets, this.clock);
    this.issuers.push({ settings, issuer });
    return issuer;
  }
}

const fitted = (name: string): string => shortened(printable(name), NAME_LENGTH);

async function unverifiedClaimsIn(token: string): Promise<Claims | undefined> {
  const { decodeJwt } = await loadJose();
  try {
    return decodeJwt(token);
  } catch {
    return undefined;
  }
}
