import { createHash, randomBytes } from 'node:crypto';

/** Derives a version 8 UUID from a text. Its results are stored, so this function must never change. */
export function uuidFrom(text: string): string {
  const hex = createHash('sha256').update(text).digest('hex');
  return hex.replace(/^(.{8})(.{4}).(.{3}).(.{3})(.{12}).*$/, '$1-$2-8$3-8$4-$5');
}

export function newToken(): string {
  return randomBytes(32).toString('base64url');
}
