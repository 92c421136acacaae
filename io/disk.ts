import { statfs } from 'node:fs/promises';

/** SQLite needs room for its log beside the database. */
const LEAST_FREE_BYTES = 1024 * 1024;

/** Returns a sentence if the folder's disk is full. */
export async function whyDiskIsFull(dataDir: string): Promise<string | undefined> {
  const disk = await statfs(dataDir).catch(() => undefined);
  const isFull =
    disk && (disk.bavail * disk.bsize < LEAST_FREE_BYTES || (disk.files > 0 && disk.ffree === 0));
  return isFull
    ? `The disk of the data folder ${dataDir} is full, so Temporal can store nothing. Make room on it.`
    : undefined;
}
