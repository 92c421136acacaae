// A session is a short-lived token that Tenure has sealed. Renewing it asks the identity provider again, so whoever has
// left a group, or the company, loses their rights within minutes.
import { type ExpiringMap, expiringMap } from '../../../io/expiring-map';
import { newToken, uuidFrom } from '../../../io/ids';
import type { DeviceSignIn, GrantSettings, Session, SignInSettings } from '../../../model/access/oidc';
import { milliseconds } from '../../../model/duration';
import { canonicalJson } from '../../../model/manifests/difference';
import { TenureError } from '../../../model/problem';
import type { Backend } from '../../backend';
import type { Grant } from '..';
import { grantsFor, type Identities, NoGrant, rightsFrom } from './identities';
import type { CodeAttempt, Pending, SignedIn } from './identity-provider';
import type { Seals } from './seals';

/** Secret scanners, and Tenure itself, tell a session's token by this. */
const PREFIX = 'tenure_session_';

const RENEW_AFTER_MS = 900_000;
const ATTEMPT_MS = 900_000;
/** A sign-out at one API process holds at the others after this time. */
const SIGN_OUT_SPREADS_MS = 2_000;
const SAME_RENEWAL_MS = 10_000;

interface Holder {
  id: string;
  name: string;
  /** No renewal goes past this time. */
  endsAt: number;
}

/** A person can be in hundreds of groups, so the token has only a hash of each grant's conditions that they have met. */
type Held = Holder & { met: string[]; expiresAt: number };
type Renewal = Holder & { subject: string; refreshToken: string };
type Attempt = { code: CodeAttempt } | { deviceCode: string };

const conditionsOf = ({ claims }: GrantSettings): string => uuidFrom(canonicalJson(claims));

const ended = (): TenureError => new TenureError(401, 'The session has ended. Sign in again.');

export class Sessions {
  private readonly isOver = expiringMap<Promise<boolean>>(SIGN_OUT_SPREADS_MS, () =>
    this.backend.clock.monotonic(),
  );
  private readonly renewals = expiringMap<Promise<Session>>(SAME_RENEWAL_MS, () =>
    this.backend.clock.monotonic(),
  );

  constructor(
    private readonly identities: Identities,
    private readonly seals: Seals,
    private readonly backend: Backend,
  ) {}

  get issuer(): string | undefined {
    return this.identities.signInSettings?.issuer;
  }

  /** Takes a session's token or an identity token, and returns nothing for any other. */
  async authenticate(token: string): Promise<Grant | undefined> {
    if (!token.startsWith(PREFIX)) return this.identities.authenticate(token);
    const held = await this.open<Held>('session', token.slice(PREFIX.length));
    if (!held) throw ended();
    await this.assertNotOver(held);
    const { name, met, expiresAt } = held;
    const grants = this.settings.grants.filter((each) => met.includes(conditionsOf(each)));
    return { name, token, expiresAt, ...rightsFrom(name, grants) };
  }

  async beginInBrowser(redirectUri: string): Promise<{ url: string; attempt: string; state: string }> {
    const { url, attempt: code } = await (
      await this.identities.provider(this.settings)
    ).beginCodeFlow(redirectUri);
    return { url, state: code.state, attempt: await this.seal('attempt', { code }, this.now + ATTEMPT_MS) };
  }

  async beginOnDevice(): Promise<DeviceSignIn> {
    const { deviceCode, expiresIn, ...shown } = await (
      await this.identities.provider(this.settings)
    ).beginDeviceFlow();
    return { ...shown, attempt: await this.seal('attempt', { deviceCode }, this.now + expiresIn * 1_000) };
  }

  async finish(sealed: string, query = ''): Promise<Session | Pending> {
    const provider = await this.identities.provider(this.settings);
    const attempt = await this.open<Attempt>('attempt', sealed);
    if (!attempt) throw new TenureError(401, 'That sign-in has taken too long. Sign in again.');
    const person = await ('code' in attempt
      ? provider.finishCodeFlow(attempt.code, query)
      : provider.pollDeviceFlow(attempt.deviceCode));
    if ('pending' in person) return person;
    const endsAt = this.now + milliseconds(this.settings.sessionLength);
    const holder = { id: uuidFrom(newToken()), name: this.identities.nameOf(person.claims), endsAt };
    const session = await this.issue(holder, person);
    const how = 'code' in attempt ? 'in a browser' : 'with a device code';
    await this.record('sign-in', holder, `At ${this.settings.issuer}, ${how}.`);
    return session;
  }

  /** A provider may end a session whose refresh token is used twice, so commands that renew it at once share the answer. */
  async renew(sealed: string): Promise<Session> {
    const renewal = await this.open<Renewal>('renewal', sealed);
    if (!renewal) throw ended();
    await this.assertNotOver(renewal);
    return shared(this.renewals, sealed, async () => {
      const provider = await this.identities.provider(this.settings);
      return this.issue(renewal, await provider.refresh(renewal.refreshToken, renewal.subject));
    });
  }

  /** Either of the two will do. A session that has ended already needs nothing. */
  async end({ token, renewal: sealed }: Pick<Session, 'token' | 'renewal'>): Promise<void> {
    const renewal = sealed ? await this.open<Renewal>('renewal', sealed) : undefined;
    const holder = renewal ?? (await this.open<Held>('session', token.slice(PREFIX.length)));
    if (!holder) return;
    const isFirst = await this.backend.useAtOnce(({ signOuts }) => signOuts.add(holder.id));
    this.isOver.delete(holder.id);
    if (isFirst) await this.record('sign-out', holder, '');
    if (!renewal) return;
    // Nobody but Tenure can read the refresh token, so the session is over even if the provider does not hear of it.
    await this.identities
      .provider(this.settings)
      .then((provider) => provider.revoke(renewal.refreshToken))
      .catch(() => {});
  }

  private async issue({ id, name, endsAt }: Holder, person: SignedIn): Promise<Session> {
    const { claims, validFor = Infinity, refreshToken, gap } = person;
    const grants = grantsFor(claims, this.settings.grants);
    if (grants.length === 0) throw gap ?? new NoGrant(name);
    const expiresAt = Math.min(
      endsAt,
      this.now + Math.min(validFor * 1_000, refreshToken ? RENEW_AFTER_MS : Infinity),
    );
    const held: Held = { id, name, endsAt, met: grants.map(conditionsOf), expiresAt };
    const renewal =
      refreshToken && ({ id, name, endsAt, subject: String(claims.sub), refreshToken } satisfies Renewal);
    return {
      token: PREFIX + (await this.seal('session', held, expiresAt)),
      expiresIn: (expiresAt - this.now) / 1_000,
      renewal: renewal && expiresAt < endsAt ? await this.seal('renewal', renewal, endsAt) : undefined,
    };
  }

  private async assertNotOver({ id }: Holder): Promise<void> {
    const read = (): Promise<boolean> => this.backend.useAtOnce(({ signOuts }) => signOuts.has(id));
    if (await shared(this.isOver, id, read)) throw ended();
  }

  private record(action: string, { name: by }: Holder, reason: string): Promise<void> {
    return this.backend.useAtOnce(({ audit }) =>
      audit.record({ kind: 'installation', name: 'installation', uid: '', action, by, reason }),
    );
  }

  private get settings(): SignInSettings {
    const settings = this.identities.signInSettings;
    if (settings) return settings;
    throw new TenureError(409, 'This installation has no single sign-on. Ask an admin for a token.');
  }

  private get now(): number {
    return this.backend.clock.now();
  }

  /** Nothing that was sealed for one provider or client opens for another. */
  private purposeOf(use: string): string {
    const { issuer, clientId } = this.identities.signInSettings ?? {};
    return JSON.stringify([use, issuer, clientId]);
  }

  private seal(use: string, content: Held | Renewal | Attempt, expiresAt: number): Promise<string> {
    return this.seals.seal(this.purposeOf(use), content, expiresAt);
  }

  private open<Content>(use: string, sealed: string): Promise<Content | undefined> {
    return this.seals.open(this.purposeOf(use), sealed);
  }
}

/** Callers with the same key get the same result for as long as the map keeps it. A failure is not kept. */
function shared<Result>(
  results: ExpiringMap<Promise<Result>>,
  key: string,
  get: () => Promise<Result>,
): Promise<Result> {
  const known = results.get(key);
  if (known) return known;
  const result = get();
  results.set(key, result);
  result.catch(() => results.delete(key));
  return result;
}
