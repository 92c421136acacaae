import { createHash, randomBytes } from 'node:crypto';

/** The same text gives the same UUID, of version 8. Its values are stored: it must never change. */
export function uuidFrom(text: string): string {
  const hex = createHash('sha256').update(text).digest('hex');
  return hex.replace(/^(.{8})(.{4}).(.{3}).(.{3})(.{12}).*$/, '$1-$2-8$3-8$4-$5');
}

/** Whether {@link uuidFrom} has made it, so that the same one can be made again. */
export const isDerived = (uuid: string): boolean => uuid[14] === '8';

export function newToken(): string {
  return randomBytes(32).toString('base64url');
}
