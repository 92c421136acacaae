// Seals files of any size in the age format (age-encryption.org/v1), which authenticates each chunk and the end.
import { createCipheriv, createDecipheriv, hkdfSync } from 'node:crypto';
import { ReadableStream } from 'node:stream/web';
import type * as Age from 'age-encryption';
import { TenureError } from '../model/problem';
import { importModule } from './import-module';
import { keyId } from './key-id';

export type Bytes = AsyncIterable<Uint8Array>;

/** What is at hand to open a stream with. */
export interface Openers {
  keys: Buffer[];
  passphrase?: string;
}

/** What goes with a stream in its header. Only the label can be read without the key. */
export interface Note {
  label: string;
  text: string;
}

export const LONGEST_HEADER = 4 * 2 ** 20;

const MAGIC = 'age-encryption.org/v1\n';
/** Tenure's type of recipient. Its argument is a key's ID, and its body is the file key, wrapped as in RFC 3394. */
const STANZA = 'tenure';
/** Its argument is a note's label, and its body is the text, encrypted with the file key. Other readers ignore it. */
const NOTE = 'tenure-note';
const KEY_WRAP = ['id-aes256-wrap', Buffer.alloc(8, 0xa6)] as const;
const [NONCE_BYTES, CHUNK_BYTES, TAG_BYTES] = [16, 64 * 1024, 16];

const loadAge = (): Promise<typeof Age> => importModule('age-encryption');

function wrap(
  create: typeof createCipheriv | typeof createDecipheriv,
  key: Buffer,
  data: Uint8Array,
): Buffer {
  const derived = Buffer.from(hkdfSync('sha256', key, '', 'tenure file key', 32));
  const cipher = create(KEY_WRAP[0], derived, KEY_WRAP[1]);
  return Buffer.concat([cipher.update(data), cipher.final()]);
}

/** Each file has a key of its own and one note, so the nonce can be constant. */
function noteCipher(fileKey: Uint8Array): ['aes-256-gcm', Buffer, Buffer] {
  return ['aes-256-gcm', Buffer.from(hkdfSync('sha256', fileKey, '', NOTE, 32)), Buffer.alloc(12)];
}

function sealNote(text: string, fileKey: Uint8Array): Buffer {
  const cipher = createCipheriv(...noteCipher(fileKey));
  return Buffer.concat([cipher.update(text), cipher.final(), cipher.getAuthTag()]);
}

function openNote(body: Uint8Array, fileKey: Uint8Array): string {
  const decipher = createDecipheriv(...noteCipher(fileKey)).setAuthTag(body.subarray(-TAG_BYTES));
  return Buffer.concat([decipher.update(body.subarray(0, -TAG_BYTES)), decipher.final()]).toString();
}

export async function* seal(
  plain: Bytes,
  secret: { key: Buffer; note?: Note } | { passphrase: string },
): Bytes {
  const { Encrypter, Stanza } = await loadAge();
  const encrypter = new Encrypter();
  if ('passphrase' in secret) encrypter.setPassphrase(secret.passphrase);
  else {
    const { key, note } = secret;
    encrypter.addRecipient({
      wrapFileKey: (fileKey) => [
        new Stanza([STANZA, keyId(key)], wrap(createCipheriv, key, fileKey)),
        ...(note ? [new Stanza([NOTE, note.label], sealNote(note.text, fileKey))] : []),
      ],
    });
  }
  yield* await encrypter.encrypt(ReadableStream.from(plain));
}

/** Rejects if nothing opens the stream, which `name` names. The result throws where it is damaged or cut short. */
export async function unsealWithNote(
  sealed: Bytes,
  { keys, passphrase }: Openers,
  name: string,
): Promise<{ plain: Bytes; note?: string }> {
  let note: string | undefined;
  const decrypter = new (await loadAge()).Decrypter();
  if (passphrase) decrypter.addPassphrase(passphrase);
  // This is asked last, so it can say what is lacking.
  decrypter.addIdentity({
    unwrapFileKey([stanza, second]: Age.Stanza[]) {
      const [type, id] = stanza?.args ?? [];
      if (type === 'scrypt') {
        throw new TenureError(
          400,
          passphrase
            ? `The passphrase does not open ${name}.`
            : `${name} has a passphrase. Give it with --passphrase-file, or in TENURE_PASSPHRASE.`,
        );
      }
      if (type !== STANZA) return null;
      const key = keys.find((each) => keyId(each) === id);
      if (!key) {
        throw new TenureError(400, `${name} is sealed with the key ${id}. Add that key to encryption.keys.`);
      }
      const fileKey = wrap(createDecipheriv, key, stanza!.body);
      if (second?.args[0] === NOTE) note = openNote(second.body, fileKey);
      return fileKey;
    },
  });
  const plain = await decrypter.decrypt(ReadableStream.from(sealed));
  return { plain, note };
}

/** Takes off as many seals as the stream has, which may be none. */
export async function unsealAll(source: Bytes, openers: Openers, name: string): Promise<Bytes> {
  const chunks = source[Symbol.asyncIterator]();
  const first = await chunks.next();
  const whole = (async function* () {
    if (!first.done) yield first.value;
    yield* { [Symbol.asyncIterator]: () => chunks };
  })();
  const isSealed = !first.done && Buffer.from(first.value.subarray(0, MAGIC.length)).toString() === MAGIC;
  return isSealed ? unsealAll((await unsealWithNote(whole, openers, name)).plain, openers, name) : whole;
}

/** Reads, without any key, which key a file is sealed with and how many bytes it has once it is opened. */
export async function describeSealed(
  start: Bytes,
  fileBytes: number,
): Promise<{ keyId?: string; label?: string; size: number }> {
  let [text, headerBytes] = ['', 0];
  for await (const chunk of start) {
    text += Buffer.from(chunk).toString('latin1');
    const end = /\n--- .*\n/.exec(text);
    if (end) headerBytes = end.index + end[0].length;
    if (end || text.length >= LONGEST_HEADER) break;
  }
  const argumentOf = (type: string): string | undefined =>
    new RegExp(`\\n-> ${type} (\\w+)\\n`).exec(text.slice(0, headerBytes))?.[1];
  const body = Math.max(0, fileBytes - headerBytes - NONCE_BYTES);
  const size = Math.max(0, body - TAG_BYTES * Math.ceil(body / (CHUNK_BYTES + TAG_BYTES)));
  return { keyId: argumentOf(STANZA), label: argumentOf(NOTE), size };
}
