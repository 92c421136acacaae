import { generateKeyPairSync, type KeyObject, randomUUID, sign } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type RequestListener } from 'node:http';
import type { Page } from 'playwright-core';
import { importModule } from '../../io/import-module';
import { freePort } from './ports';

export const CLIENT = { id: 'tenure', secret: 'secret-of-the-client' };

export interface SigningKey {
  kid: string;
  key: KeyObject;
}

export const newSigningKey = (): SigningKey => ({
  kid: randomUUID(),
  key: generateKeyPairSync('rsa', { modulusLength: 2_048 }).privateKey,
});

export const encoded = (part: object) => Buffer.from(JSON.stringify(part)).toString('base64url');

/** A token that is valid for an hour, unless the claims say otherwise. */
export function signedToken({ kid, key }: SigningKey, claims: object) {
  const iat = Math.floor(Date.now() / 1_000);
  const text = `${encoded({ alg: 'RS256', kid })}.${encoded({ iat, exp: iat + 3_600, ...claims })}`;
  return `${text}.${sign('sha256', Buffer.from(text), key).toString('base64url')}`;
}

/** A real OpenID provider, `oidc-provider`. As it does by default, it gives groups only at its UserInfo endpoint. */
export class IdentityProvider {
  /** Each person's groups. Whoever is missing has left the company. */
  readonly people = new Map<string, string[]>();
  readonly paths: string[] = [];
  keys = [newSigningKey()];
  identityTokenSeconds = 3_600;
  isDown = false;
  private listener!: RequestListener;
  private readonly server = createServer((request, response) => {
    this.paths.push(request.url!);
    if (this.isDown) request.socket.destroy();
    else this.listener(request, response);
  });

  private constructor(
    readonly url: string,
    private readonly dashboard: string,
  ) {}

  static async start(dashboard: string) {
    const port = await freePort();
    const provider = new IdentityProvider(`http://127.0.0.1:${port}`, dashboard);
    await provider.useKeys(provider.keys);
    await once(provider.server.listen(port, '127.0.0.1'), 'listening');
    return provider;
  }

  /** The first key signs. */
  async useKeys(keys: SigningKey[]) {
    this.keys = keys;
    type Provider = new (issuer: string, settings: object) => { callback(): RequestListener };
    const { default: Provider } = await importModule<{ default: Provider }>('oidc-provider');
    const hour = 3_600;
    this.listener = new Provider(this.url, {
      clients: [
        {
          client_id: CLIENT.id,
          client_secret: CLIENT.secret,
          // A native client's loopback address may have any port.
          application_type: 'native',
          redirect_uris: [`${this.dashboard}/`, 'http://127.0.0.1/callback'],
          grant_types: [
            'authorization_code',
            'refresh_token',
            'urn:ietf:params:oauth:grant-type:device_code',
          ],
        },
      ],
      jwks: { keys: keys.map(({ kid, key }) => ({ ...key.export({ format: 'jwk' }), kid })) },
      cookies: { keys: ['key-of-the-cookies'] },
      claims: { email: ['email', 'email_verified'], groups: ['groups'] },
      features: { deviceFlow: { enabled: true }, revocation: { enabled: true } },
      issueRefreshToken: () => true,
      rotateRefreshToken: true,
      ttl: {
        IdToken: () => this.identityTokenSeconds,
        ...Object.fromEntries(
          ['AccessToken', 'DeviceCode', 'Grant', 'Interaction', 'RefreshToken', 'Session'].map((each) => [
            each,
            hour,
          ]),
        ),
      },
      findAccount: (_: unknown, sub: string) =>
        this.people.has(sub)
          ? {
              accountId: sub,
              claims: () => ({
                sub,
                email: `${sub}@corp.example`,
                email_verified: true,
                groups: this.people.get(sub),
              }),
            }
          : undefined,
    }).callback();
  }

  /** An identity token as a CI job or a pod has one. */
  tokenFor(claims: object, key = this.keys[0]!) {
    return signedToken(key, { iss: this.url, aud: CLIENT.id, sub: 'somebody', ...claims });
  }

  /** Fills in the provider's own pages. */
  async signIn(page: Page, person: string) {
    await page.locator('[name=login]').fill(person);
    await page.locator('[name=password]').fill('any');
    await page.getByRole('button', { name: 'Sign-in' }).click();
    await page.getByRole('button', { name: 'Continue' }).click();
  }

  async close() {
    this.server.closeAllConnections();
    await once(this.server.close(), 'close');
  }
}
