import { LIMITS } from '../model/limits';
import type { MachineSpec } from '../model/machine';
import { messageOf } from '../model/problem';
import { PermanentError } from './providers/provider';
import type { Secrets } from './secrets';

/** A machine's own user data as text. */
export async function resolveUserData(
  userData: MachineSpec['userData'],
  secrets: Secrets,
): Promise<string | undefined> {
  if (typeof userData !== 'object') return userData;
  const text = await secrets.lines(userData).catch((error: unknown) => {
    throw new PermanentError('InvalidSpec', messageOf(error));
  });
  if (Buffer.byteLength(text) > LIMITS.userDataBytes) {
    throw new PermanentError(
      'InvalidSpec',
      `The secret ${userData.secret} is over the ${LIMITS.userDataBytes / 1024} KiB that user data may have.`,
    );
  }
  return text;
}

/** Platforms quote the request that they refuse, whole or in part, and this error is bound for the history. */
export function withoutUserData(error: unknown, userData: string | undefined): Error {
  let message = messageOf(error);
  if (userData) {
    const encoded = Buffer.from(userData).toString('base64');
    message = message
      .replaceAll(userData, '[user data]')
      .replace(/[A-Za-z0-9+/]{16,}=*/g, (run) =>
        encoded.includes(run) || userData.includes(run) ? '[user data]' : run,
      );
  }
  return error instanceof PermanentError ? new PermanentError(error.reason, message) : new Error(message);
}
