// The flows by which a person signs in at the identity provider. The service runs them for the dashboard and the CLI,
// so those need neither the client's secret nor the provider's CA.
import type { Configuration, TokenEndpointResponse } from 'openid-client';
import type { Claims, DeviceSignIn, SignInSettings } from '../../../model/access/oidc';
import { TenureError } from '../../../model/problem';
import { printable, shortened, withFullStop } from '../../../model/text';
import type { Issuer } from './issuer';
import { loadOpenId } from './libraries';

/** What has to be remembered while the browser is at the provider. */
export interface CodeAttempt {
  redirectUri: string;
  verifier: string;
  state: string;
  nonce: string;
}

/** What the provider says about a person. */
export interface SignedIn {
  claims: Claims;
  /** How many seconds that holds for, if the provider says so. */
  validFor?: number;
  refreshToken?: string;
  /** Why some claims may be missing. */
  gap?: Error;
}

export type Pending = { pending: true; slowDown: boolean };

const USUAL_SCOPES = ['profile', 'email', 'groups', 'offline_access'];
const DEVICE_GRANT = 'urn:ietf:params:oauth:grant-type:device_code';

/** An error of OAuth's own, with which a provider refuses something. */
type Refusal = { error?: unknown; error_description?: string; status?: number };

export class IdentityProvider {
  constructor(
    private readonly settings: SignInSettings,
    private readonly issuer: Issuer,
    private readonly client: Configuration,
  ) {}

  async beginCodeFlow(redirectUri: string): Promise<{ url: string; attempt: CodeAttempt }> {
    const openId = await loadOpenId();
    const [verifier, state, nonce] = [
      openId.randomPKCECodeVerifier(),
      openId.randomState(),
      openId.randomNonce(),
    ];
    const challenge = await openId.calculatePKCECodeChallenge(verifier);
    const url = await this.ask(async () =>
      openId.buildAuthorizationUrl(this.client, {
        redirect_uri: redirectUri,
        scope: this.scope,
        state,
        nonce,
        code_challenge: challenge,
        code_challenge_method: 'S256',
      }),
    );
    return { url: url.href, attempt: { redirectUri, verifier, state, nonce } };
  }

  /** `query` is the one with which the provider has sent the browser back. */
  async finishCodeFlow(
    { redirectUri, verifier, state, nonce }: CodeAttempt,
    query: string,
  ): Promise<SignedIn> {
    const openId = await loadOpenId();
    const url = Object.assign(new URL(redirectUri), { search: query });
    if (url.searchParams.get('state') !== state) {
      throw new TenureError(401, "The provider's answer belongs to another sign-in. Sign in again.");
    }
    const checks = {
      pkceCodeVerifier: verifier,
      expectedState: state,
      expectedNonce: nonce,
      idTokenExpected: true,
    };
    return this.signedIn(await this.ask(() => openId.authorizationCodeGrant(this.client, url, checks)));
  }

  async beginDeviceFlow(): Promise<
    Omit<DeviceSignIn, 'attempt'> & { deviceCode: string; expiresIn: number }
  > {
    const openId = await loadOpenId();
    if (!this.client.serverMetadata().device_authorization_endpoint) {
      throw new TenureError(409, `${this.settings.issuer} offers no device codes. Sign in with a browser.`);
    }
    const begun = await this.ask(() =>
      openId.initiateDeviceAuthorization(this.client, { scope: this.scope }),
    );
    return {
      deviceCode: begun.device_code,
      userCode: begun.user_code,
      url: begun.verification_uri_complete ?? begun.verification_uri,
      intervalSeconds: begun.interval ?? 5,
      expiresIn: begun.expires_in,
    };
  }

  /** It asks once. The client does the waiting, so that no request stays open, and any API process can take the next. */
  async pollDeviceFlow(deviceCode: string): Promise<SignedIn | Pending> {
    const openId = await loadOpenId();
    const answer = await this.ask(() =>
      openId
        .genericGrantRequest(this.client, DEVICE_GRANT, { device_code: deviceCode })
        .catch((error: unknown) => {
          const { error: code } = error as Refusal;
          if (code === 'authorization_pending' || code === 'slow_down') return code;
          throw error;
        }),
    );
    if (typeof answer === 'string') return { pending: true, slowDown: answer === 'slow_down' };
    if (!answer.id_token) throw this.issuer.unreachable(new Error('it has sent no identity token'));
    return this.signedIn(answer);
  }

  async refresh(refreshToken: string, subject: string): Promise<SignedIn> {
    const openId = await loadOpenId();
    const tokens = await this.ask(() => openId.refreshTokenGrant(this.client, refreshToken));
    return { ...(await this.signedIn(tokens, subject)), refreshToken: tokens.refresh_token ?? refreshToken };
  }

  async revoke(refreshToken: string): Promise<void> {
    if (!this.client.serverMetadata().revocation_endpoint) return;
    await (
      await loadOpenId()
    ).tokenRevocation(this.client, refreshToken, { token_type_hint: 'refresh_token' });
  }

  /** Some providers refuse a scope that they do not have. */
  private get scope(): string {
    const known = this.client.serverMetadata().scopes_supported ?? ['profile', 'email'];
    const scopes = this.settings.scopes ?? USUAL_SCOPES.filter((each) => known.includes(each));
    return [...new Set(['openid', ...scopes])].join(' ');
  }

  /** Some providers put the groups into the identity token, and others give them only at their UserInfo endpoint. */
  private async signedIn(tokens: TokenEndpointResponse, subject?: string): Promise<SignedIn> {
    const openId = await loadOpenId();
    const identity = tokens.id_token
      ? await this.issuer.verify(tokens.id_token, this.settings.clientId)
      : undefined;
    const sub = subject ?? identity!.sub!;
    if (identity && identity.sub !== sub) {
      throw new TenureError(401, 'The provider now names another person. Sign in again.');
    }
    let gap: Error | undefined;
    const userInfo = this.client.serverMetadata().userinfo_endpoint
      ? await this.ask(() => openId.fetchUserInfo(this.client, tokens.access_token, sub)).catch(
          (error: unknown) => {
            if (!identity) throw error;
            if ((error as TenureError).status === 503) gap = error as Error;
          },
        )
      : undefined;
    return {
      claims: { ...userInfo, ...identity, sub },
      validFor: identity?.iat ? identity.exp! - identity.iat : tokens.expires_in,
      refreshToken: tokens.refresh_token,
      gap,
    };
  }

  /** Only a refusal by the provider ends a sign-in or a session. Anything else may pass. */
  private ask<Result>(request: () => Promise<Result>): Promise<Result> {
    return request().catch((error: unknown) => {
      const { error: code, error_description: description, status = 400 } = error as Refusal;
      if (status === 401 && (code ?? 'invalid_client') === 'invalid_client') {
        throw this.issuer.unreachable(new Error('it does not accept oidc.clientId and oidc.clientSecret'));
      }
      if (typeof code !== 'string' || status >= 429) throw this.issuer.unreachable(error);
      const why = shortened(printable(description ? `${description} (${code})` : code), 300);
      throw new TenureError(401, `The identity provider has refused: ${withFullStop(why)} Sign in again.`);
    });
  }
}
