import { readFile, stat } from 'node:fs/promises';
import type { Clock } from './clock';

/** A file's times are coarse, so a second write within this time of the first may leave them as they are. */
const SETTLES_MS = 50;
/** A network file system may answer `stat` from a cache of its own, which only opening the file renews. */
const GOOD_FOR_MS = 1_000;

interface Entry {
  version: string;
  /** When the file was first seen in this version, and when the last read of it began. */
  seenAt: number;
  readAt: number;
  bytes: Buffer;
}

/** Reads small files that are needed often. It looks at the file at each call, and reads it again if it has changed. */
export class FileCache {
  private readonly entries = new Map<string, Entry>();

  constructor(private readonly clock: Clock) {}

  async read(path: string): Promise<Buffer> {
    const { dev, ino, size, ctimeMs } = await stat(path).catch((error: unknown) => {
      this.entries.delete(path);
      throw error;
    });
    const [version, now] = [`${dev}/${ino}/${size}/${ctimeMs}`, this.clock.monotonic()];
    const last = this.entries.get(path);
    const known = last?.version === version ? last : undefined;
    if (known && known.readAt - known.seenAt >= SETTLES_MS && now - known.readAt < GOOD_FOR_MS) {
      return Buffer.from(known.bytes);
    }
    const bytes = await readFile(path);
    this.entries.set(path, { version, seenAt: known?.seenAt ?? now, readAt: now, bytes });
    return Buffer.from(bytes);
  }
}
