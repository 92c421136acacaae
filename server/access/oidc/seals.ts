import { scrypt } from 'node:crypto';
import memoizeOne from 'memoize-one';
import type { Clock } from '../../../io/clock';
import { loadJose } from './libraries';

/**
 * Encrypts what a client keeps for the service, so that any API process can take it back, and none has to store it. The
 * key follows from the admin token, which all of them have. It is slow to derive, because that token may be a weak one.
 */
export class Seals {
  private readonly key = memoizeOne(
    () =>
      new Promise<Buffer>((resolve, reject) =>
        scrypt(this.adminToken, 'tenure sessions', 32, (error, key) =>
          error ? reject(error) : resolve(key),
        ),
      ),
  );

  constructor(
    private readonly adminToken: string,
    private readonly clock: Clock,
  ) {}

  /** It opens only for the same purpose, and only until `expiresAt`. */
  async seal(purpose: string, content: object, expiresAt: number): Promise<string> {
    const { EncryptJWT } = await loadJose();
    return new EncryptJWT({ content })
      .setProtectedHeader({ alg: 'dir', enc: 'A256GCM' })
      .setAudience(purpose)
      .setExpirationTime(Math.ceil(expiresAt / 1_000))
      .encrypt(await this.key());
  }

  async open<Content>(purpose: string, sealed: string): Promise<Content | undefined> {
    const { jwtDecrypt } = await loadJose();
    return jwtDecrypt(sealed, await this.key(), {
      audience: purpose,
      currentDate: new Date(this.clock.now()),
      keyManagementAlgorithms: ['dir'],
      contentEncryptionAlgorithms: ['A256GCM'],
    }).then(
      ({ payload }) => payload.content as Content,
      () => undefined,
    );
  }
}
