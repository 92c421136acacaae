import { createCipheriv, createDecipheriv, createHash, randomBytes } from 'node:crypto';
import type { Payload, PayloadCodec } from '@temporalio/common';
import { nameOf } from '../io/secrets';
import { TenureError } from '../model/problem';
import type { Config } from './config';

const ENCODING = 'binary/encrypted';
const KEY_ID = 'encryption-key-id';
const [IV_BYTES, TAG_BYTES] = [12, 16];

const textOf = (bytes: Uint8Array | undefined): string => Buffer.from(bytes ?? []).toString();

/**
 * Encrypts payloads with AES-256-GCM. The first key encrypts, and any of the keys decrypts. A payload that was stored
 * without encryption passes unchanged. The stored format is the IV, the tag, and then the encrypted content: the
 * payload's metadata as JSON, a line feed, and its data.
 */
export class Encryption implements PayloadCodec {
  private readonly keys: Map<string, Buffer>;

  constructor(keys: Buffer[]) {
    this.keys = new Map(
      keys.map((key) => [createHash('sha256').update(key).digest('hex').slice(0, 16), key]),
    );
  }

  static async open(config: Config): Promise<Encryption | undefined> {
    return config.encryption && new Encryption(await Encryption.keysOf(config));
  }

  static async keysOf({ encryption, secrets }: Config): Promise<Buffer[]> {
    const keys = (encryption?.keys ?? []).map(async (source) => {
      const text = await secrets.line(source);
      if (/^[\w+/-]{43}=?$/.test(text)) return Buffer.from(text, 'base64');
      throw new TenureError(
        400,
        `${nameOf(source)} must be 32 bytes in base64, as from: openssl rand -base64 32`,
      );
    });
    return Promise.all(keys);
  }

  async encode(payloads: Payload[]): Promise<Payload[]> {
    const [id, key] = [...this.keys][0]!;
    return payloads.map(({ metadata, data }) => {
      const head = Object.entries(metadata ?? {}).map(([name, value]) => [
        name,
        Buffer.from(value).toString('base64'),
      ]);
      const iv = randomBytes(IV_BYTES);
      const cipher = createCipheriv('aes-256-gcm', key, iv);
      const sealed = [
        cipher.update(`${JSON.stringify(head)}\n`),
        cipher.update(data ?? Buffer.alloc(0)),
        cipher.final(),
      ];
      return {
        metadata: { encoding: Buffer.from(ENCODING), [KEY_ID]: Buffer.from(id) },
        data: Buffer.concat([iv, cipher.getAuthTag(), ...sealed]),
      };
    });
  }

  async decode(payloads: Payload[]): Promise<Payload[]> {
    return payloads.map((payload) => {
      if (textOf(payload.metadata?.encoding) !== ENCODING) return payload;
      const id = textOf(payload.metadata![KEY_ID]);
      const key = this.keys.get(id);
      if (!key) {
        throw new TenureError(
          503,
          `Temporal holds data that was encrypted with the key ${id}, which is not among encryption.keys.`,
        );
      }
      const sealed = payload.data!;
      const decipher = createDecipheriv('aes-256-gcm', key, sealed.subarray(0, IV_BYTES), {
        authTagLength: TAG_BYTES,
      });
      decipher.setAuthTag(sealed.subarray(IV_BYTES, IV_BYTES + TAG_BYTES));
      const plain = Buffer.concat([decipher.update(sealed.subarray(IV_BYTES + TAG_BYTES)), decipher.final()]);
      const end = plain.indexOf('\n');
      const head = JSON.parse(plain.toString('utf8', 0, end)) as [string, string][];
      return {
        metadata: Object.fromEntries(head.map(([name, value]) => [name, Buffer.from(value, 'base64')])),
        data: plain.subarray(end + 1),
      };
    });
  }
}
