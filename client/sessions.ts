// Single sign-on, as the dashboard and the CLI use it. This file also runs in a browser.
import type { DeviceSignIn, Session } from '../model/access/oidc';
import { TenureError } from '../model/problem';
import type { Http, Token } from './http';

/** A session as a client keeps it. The times are by the client's own clock. */
export interface KeptSession extends Pick<Session, 'token' | 'renewal'> {
  renewAt: number;
  expiresAt: number;
}

const RENEW_BEFORE_MS = 60_000;

function kept({ token, renewal, expiresIn }: Session): KeptSession {
  const lifeMs = expiresIn * 1_000;
  const expiresAt = Date.now() + lifeMs;
  return { token, renewal, expiresAt, renewAt: expiresAt - Math.min(RENEW_BEFORE_MS, lifeMs / 2) };
}

/** Where a client keeps its session. `alone` keeps others that share it from renewing it at the same time. */
export interface SessionKeeper {
  read(): KeptSession | undefined;
  write(session: KeptSession): void;
  alone<Result>(work: () => Promise<Result>): Promise<Result>;
}

/** These calls need no token. */
export class Sessions {
  constructor(private readonly http: Http) {}

  /** Where people sign in, if the installation has single sign-on. */
  async issuer(): Promise<string | undefined> {
    return (await this.http.send<{ issuer?: string }>('GET', ['oidc'], { isAnonymous: true })).issuer;
  }

  /** Send the browser to `url`, and pass the query with which it comes back to {@link finish}. */
  beginInBrowser(redirectUri: string): Promise<{ url: string; attempt: string; state: string }> {
    return this.post('authorize', { redirectUri });
  }

  beginOnDevice(): Promise<DeviceSignIn> {
    return this.post('device');
  }

  /** With a device code, it is pending until the person has agreed. */
  async finish(attempt: string, query?: string): Promise<KeptSession | { pending: true; slowDown: boolean }> {
    const answer = await this.post<Session | { pending: true; slowDown: boolean }>('login', {
      attempt,
      query,
    });
    return 'pending' in answer ? answer : kept(answer);
  }

  async end({ token, renewal }: KeptSession): Promise<void> {
    await this.post('logout', { token, renewal });
  }

  /** The token of a kept session, which is renewed shortly before it expires. */
  tokenOf(keeper: SessionKeeper): Token {
    const read = (): KeptSession => {
      const session = keeper.read();
      if (!session) throw new TenureError(401, 'You have signed out.');
      return session;
    };
    const isDue = ({ renewal, renewAt }: KeptSession): boolean => Boolean(renewal) && Date.now() >= renewAt;
    const renew = async (): Promise<string> => {
      const session = read();
      if (!isDue(session)) return session.token;
      try {
        const next = kept(await this.post<Session>('renew', { renewal: session.renewal }));
        // A sign-out, or another sign-in, may have come meanwhile.
        if (keeper.read()?.token === session.token) keeper.write(next);
        return next.token;
      } catch (error) {
        const isOutage = error instanceof TenureError && error.status >= 500;
        if (isOutage && Date.now() < session.expiresAt) return session.token;
        throw error;
      }
    };
    let renewing: Promise<string> | undefined;
    return async () =>
      isDue(read()) ? (renewing ??= keeper.alone(renew).finally(() => (renewing = undefined))) : read().token;
  }

  private post<Result>(action: string, body?: object): Promise<Result> {
    return this.http.send('POST', ['oidc', action], { body, isAnonymous: true });
  }
}
