// The settings for single sign-on, and which claims match a grant.
import { z } from 'zod';
import { isMapping } from '../manifests/difference';
import { credential, duration, mapping } from '../manifests/fields';
import { listsNeedAScope, type Rights, rightsFields, rightsOf } from './grants';

export type Claims = Record<string, unknown>;

const isValue = (value: unknown): boolean =>
  typeof value === 'string' ? !['', '*'].includes(value) : ['number', 'boolean'].includes(typeof value);

/** An empty condition would match everybody, and some issuers sign for the whole world. */
function isCondition(wanted: unknown): boolean {
  const parts: unknown[] = isMapping(wanted) ? Object.values(wanted) : [wanted].flat();
  return parts.length > 0 && parts.every(isMapping(wanted) ? isCondition : isValue);
}

const grant = mapping({
  claims: z
    .record(z.string(), z.unknown())
    .refine(
      isCondition,
      'must name at least one claim, each with a value, a list of values, or claims inside it',
    )
    .describe('All of them must match. A list means any of its values, and text can end in a *.'),
  ...rightsFields,
}).refine(...listsNeedAScope);
export type GrantSettings = z.output<typeof grant>;

const grants = z.array(grant).min(1, 'must have at least one grant, without which nobody gets anything');

const issuerUrl = z.string().refine((given) => {
  const url = URL.canParse(given) && !/[?#@]/.test(given) && new URL(given);
  return (
    url &&
    (url.protocol === 'https:' ||
      (url.protocol === 'http:' && /^(localhost|127(\.\d+){3}|\[::1\])$/.test(url.hostname)))
  );
}, 'must be an https URL, exactly as its tokens have it in iss');

const ca = credential.optional().describe("The CA of the issuer's certificate, if that is not a public one.");

const workloadIssuer = mapping({
  issuer: issuerUrl.describe('The iss of its tokens.'),
  audience: z
    .string()
    .min(1)
    .describe('The aud that a token must have. Choose one that nothing but this installation takes.'),
  name: z
    .string()
    .regex(/^\w[\w.-]{0,62}$/, 'must be a name of letters, digits and ".-_"')
    .optional()
    .describe("What comes before a token's sub in the audit trail. The default is the issuer's host."),
  ca,
  token: credential
    .optional()
    .describe('A bearer token with which to read its keys, as a kube-apiserver asks for.'),
  keys: credential.optional().describe('Its JSON Web Key Set, for an issuer that Tenure cannot reach.'),
  grants: grants.describe('Who gets what, with the same fields as oidc.grants.'),
});
export type WorkloadIssuer = z.output<typeof workloadIssuer>;

export const oidcSettings = mapping({
  issuer: issuerUrl.optional().describe('The identity provider at which people sign in.'),
  clientId: z.string().min(1).optional().describe("Tenure's client ID there."),
  clientSecret: credential.optional().describe('Its secret, unless it is a public client.'),
  ca,
  scopes: z
    .array(z.string().regex(/^[!#-[\]-~]+$/, 'must be one scope'))
    .optional()
    .describe(
      'What to ask for besides openid. The default is those of profile, email, groups and offline_access that the provider has.',
    ),
  nameClaim: z
    .string()
    .min(1)
    .default('email')
    .describe('The claim that names a person. Without it, sub does.'),
  sessionLength: duration('1s', '720h')
    .default('12h')
    .describe('How long after a sign-in a person has to sign in again.'),
  grants: grants.optional().describe('Which people get what.'),
  workloads: z
    .array(workloadIssuer)
    .refine(
      (all) => new Set(all.map(({ issuer, audience }) => `${issuer} ${audience}`)).size === all.length,
      'must not have an issuer twice with the same audience',
    )
    .optional()
    .describe('The issuers whose identity tokens CI jobs and pods may use.'),
}).superRefine((given, context) => {
  const needed = ['issuer', 'clientId', 'grants'] as const;
  if (given.workloads && needed.every((field) => !given[field])) return;
  for (const field of needed.filter((each) => !given[each])) {
    context.addIssue({ code: 'custom', path: [field], message: 'is required' });
  }
});
export type OidcSettings = z.output<typeof oidcSettings>;

/** The settings of an installation at which people can sign in. */
export type SignInSettings = OidcSettings & Required<Pick<OidcSettings, 'issuer' | 'clientId' | 'grants'>>;

export const signInSettingsIn = (settings: OidcSettings | undefined): SignInSettings | undefined =>
  settings?.issuer ? (settings as SignInSettings) : undefined;

/** At some providers, people can enter any address as their own. */
export function trustedClaims({ email, ...others }: Claims): Claims {
  return String(others.email_verified) === 'false' ? others : { ...others, email };
}

export function matches(wanted: unknown, actual: unknown): boolean {
  if (isMapping(wanted)) {
    return (
      isMapping(actual) &&
      Object.entries(wanted).every(
        ([claim, inner]) => Object.hasOwn(actual, claim) && matches(inner, actual[claim]),
      )
    );
  }
  const values = [actual]
    .flat()
    .filter((each) => each !== undefined && typeof each !== 'object')
    .map(String);
  return [wanted]
    .flat()
    .map(String)
    .some((pattern) =>
      values.some((value) =>
        pattern.endsWith('*') ? value.startsWith(pattern.slice(0, -1)) : value === pattern,
      ),
    );
}

export function rightsOfGrant(settings: GrantSettings): Rights {
  const conditions = Object.entries(settings.claims).map(
    ([claim, wanted]) => `${claim}=${typeof wanted === 'string' ? wanted : JSON.stringify(wanted)}`,
  );
  return rightsOf(`the grant for ${conditions.join(', ')}`, settings);
}

export const grantsIn = (settings: OidcSettings | undefined): GrantSettings[] => [
  ...(settings?.grants ?? []),
  ...(settings?.workloads ?? []).flatMap((each) => each.grants),
];

/** What a sign-in gives. `renewal` is set if the provider lets the session go on after `expiresAt`. */
export interface Session {
  token: string;
  /** How many seconds the token is valid for. A client's clock may be wrong, so it is not a time. */
  expiresIn: number;
  renewal?: string;
}

export interface DeviceSignIn {
  /** It goes back to the service with each poll. */
  attempt: string;
  userCode: string;
  url: string;
  intervalSeconds: number;
}
