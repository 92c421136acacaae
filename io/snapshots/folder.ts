import { createReadStream } from 'node:fs';
import { mkdir, readdir, rm, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { codeOf } from '../../model/problem';
import type { Bytes } from '../sealed-stream';
import { writeWholeFile } from '../whole-file';
import type { SnapshotStore, StoredFile, WriteOptions } from './store';

/** A draft that has not been written to for this long belongs to a process that has died. */
const ABANDONED_AFTER_MS = 3_600_000;

export const isDraft = (file: string): boolean => /\d{8}T[\d.]+Z_v[^/]*\.draft$/.test(file);

/** A folder may not exist yet, and an old snapshot may be removed at any moment. */
function noneIfMissing(error: unknown): never[] {
  if (codeOf(error) === 'ENOENT' || codeOf(error) === 'ENOTDIR') return [];
  throw error;
}

export class FolderStore implements SnapshotStore {
  constructor(
    private readonly root: string,
    readonly name?: string,
  ) {}

  locate(path: string): string {
    return join(this.root, path);
  }

  async list(folderPrefix: string): Promise<StoredFile[]> {
    const files: StoredFile[] = [];
    const folders: string[] = await readdir(this.root).catch(noneIfMissing);
    for (const folder of folders.filter((name) => name.startsWith(folderPrefix) && name !== 'lost+found')) {
      for (const name of await readdir(this.locate(folder)).catch(noneIfMissing)) {
        const path = `${folder}/${name}`;
        files.push(
          ...(await stat(this.locate(path)).then(({ size }) => [{ path, bytes: size }], noneIfMissing)),
        );
      }
    }
    return files;
  }

  async *read(path: string, firstBytes = Infinity): Bytes {
    yield* createReadStream(this.locate(path), { end: firstBytes - 1 });
  }

  async write(path: string, content: Bytes, options: WriteOptions): Promise<void> {
    const file = this.locate(path);
    await mkdir(dirname(file), { recursive: true, mode: 0o700 });
    await removeAbandonedDrafts(dirname(file));
    const verify = (draft: string): Promise<void> => options.verify(createReadStream(draft));
    await writeWholeFile(file, content, { verify, signal: options.signal });
  }

  remove(path: string): Promise<void> {
    return rm(this.locate(path), { force: true });
  }
}

async function removeAbandonedDrafts(folder: string): Promise<void> {
  for (const draft of (await readdir(folder)).filter(isDraft).map((name) => join(folder, name))) {
    const [found] = await Promise.all([stat(draft)]).catch(noneIfMissing);
    // eslint-disable-next-line no-restricted-properties -- The file system dates a file by the real clock.
    if (found && Date.now() - found.mtimeMs > ABANDONED_AFTER_MS) await rm(draft, { force: true });
  }
}
