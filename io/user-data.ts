import { createHmac } from 'node:crypto';
import { gunzipSync, gzipSync } from 'node:zlib';
import { NoCapacity, PermanentError } from '../model/errors';
import { LIMITS } from '../model/limits';
import type { MachineSpec } from '../model/machine/schema';
import { codeOf, messageOf } from '../model/problem';
import type { MachineRecord } from '../model/stored/machine';
import { redact, secretsIn } from './sanitize';
import { nameOf, type Secrets, textOf } from './secrets';

const GZIP_MAGIC = Buffer.of(0x1f, 0x8b);

/** Returns a machine's user data as text, from its secret if it names one. */
export async function resolveUserData(
  userData: MachineSpec['userData'],
  secrets: Secrets,
): Promise<string | undefined> {
  if (typeof userData !== 'object') return userData;
  return readUserData(userData, secrets).catch((error: unknown) => {
    throw new PermanentError('InvalidSpec', messageOf(error));
  });
}

/** Gzipped user data is unpacked, because it has to be checked, searched for secrets, and put beside a join. */
async function readUserData(reference: { secret: string }, secrets: Secrets): Promise<string> {
  const tooLarge = `${nameOf(reference)} is over the ${LIMITS.userDataBytes / 1024} KiB that user data may have`;
  let bytes = await secrets.bytes(reference);
  if (bytes.subarray(0, GZIP_MAGIC.length).equals(GZIP_MAGIC)) {
    try {
      bytes = gunzipSync(bytes, { maxOutputLength: LIMITS.userDataBytes });
    } catch (error) {
      throw new Error(
        codeOf(error) === 'ERR_BUFFER_TOO_LARGE'
          ? `${tooLarge}, once it is unpacked.`
          : `${nameOf(reference)} is gzipped, and cannot be unpacked: ${messageOf(error)}.`,
        { cause: error },
      );
    }
  }
  const text = textOf(bytes, reference).replaceAll('\r\n', '\n');
  if (Buffer.byteLength(text) > LIMITS.userDataBytes) throw new Error(`${tooLarge}.`);
  // A command that has failed to render the file leaves it empty, and the machine would boot without its set-up.
  if (!text.trim()) {
    throw new Error(`${nameOf(reference)} is empty. Put the user data into it, or leave userData out.`);
  }
  return text;
}

/**
 * Returns a digest that shows whether a secret's content has changed. It is short and is keyed by the UID, so that it
 * reveals nothing of the content.
 */
export function digestOf(userData: string, uid: string): string {
  return createHmac('sha256', uid).update(userData).digest('hex').slice(0, 6);
}

/** A platform may have encoded user data a second time. */
function encodingsOf(userData: string): string[] {
  const once = [Buffer.from(userData), gzipSync(userData)].map((bytes) => bytes.toString('base64'));
  return [userData, ...once, ...once.map((text) => btoa(text))];
}

/**
 * Removes user data from an error before it reaches the history. Platforms often quote the request that they refuse.
 */
export function withoutUserData(error: unknown, userData: string | undefined): Error {
  let message = messageOf(error).slice(0, 4 * LIMITS.userDataBytes);
  if (userData) {
    // Most errors quote nothing, and to compress takes time.
    let encodings: string[] | undefined;
    // A form or JSON escapes some of base64's characters.
    message = message
      .replaceAll(userData, '[user data]')
      .replace(/(?:[A-Za-z0-9+/]|%2[BF]|\\\/){16,}(?:=|%3D)*/gi, (run) => {
        const plain = decodeURIComponent(run.replaceAll('\\', ''));
        encodings ??= encodingsOf(userData);
        return encodings.some((text) => text.includes(plain.slice(0, 16)) || text.includes(plain.slice(-16)))
          ? '[user data]'
          : run;
      });
  }
  message = redact(message, secretsIn(userData ?? ''));
  if (error instanceof NoCapacity) return new NoCapacity(message);
  return error instanceof PermanentError ? new PermanentError(error.reason, message) : new Error(message);
}

/**
 * Returns the machine's secrets that no pattern would recognise. A secret whose file has been removed is not included.
 */
export async function secretsGivenTo(
  { spec, footprint }: MachineRecord,
  secrets: Secrets,
): Promise<string[]> {
  const source = footprint.cluster?.spec.serverToken;
  const [userData, serverToken] = await Promise.all([
    resolveUserData(spec.userData, secrets).catch(() => undefined),
    source && secrets.line(source).catch(() => undefined),
  ]);
  // The long form of a server token ends in the short form.
  return [...secretsIn(userData ?? ''), serverToken?.split(':').at(-1) ?? ''].filter(Boolean);
}
