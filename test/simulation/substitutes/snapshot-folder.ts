// A folder of snapshots is in memory, wherever the configuration says that it is.
import { join } from 'node:path';
import type { Bytes } from '../../../io/sealed-stream';
import type { SnapshotStore, WriteOptions } from '../../../io/snapshots/store';
import { filesInMemory } from './files';

export { isDraft } from '../../../io/snapshots/folder';

/** While this file is in a store's folder, nothing can be written there. */
export const DISK_FULL = 'disk-full';

/** A file with this content cannot be read. */
export const BAD_SECTOR = 'bad-sector';

export async function textOf(bytes: Bytes) {
  let text = '';
  for await (const chunk of bytes) text += Buffer.from(chunk).toString();
  return text;
}

export async function* bytesOf(text: string) {
  yield Buffer.from(text);
}

export class FolderStore implements SnapshotStore {
  constructor(
    private readonly root: string,
    readonly name?: string,
  ) {}

  locate(path: string) {
    return join(this.root, path);
  }

  async list(folderPrefix: string) {
    return [...filesInMemory]
      .filter(([file]) => file.startsWith(`${this.root}/${folderPrefix}`))
      .map(([file, text]) => ({ path: file.slice(this.root.length + 1), bytes: Buffer.byteLength(text) }));
  }

  async *read(path: string) {
    const text = filesInMemory.get(this.locate(path));
    if (text === undefined) {
      throw Object.assign(new Error(`ENOENT: no such file, ${path}`), { code: 'ENOENT' });
    }
    if (text === BAD_SECTOR) throw new Error('EIO: i/o error, read');
    yield* bytesOf(text);
  }

  async write(path: string, content: Bytes, { verify, signal }: WriteOptions) {
    const text = await textOf(content);
    if (filesInMemory.has(this.locate(DISK_FULL))) throw new Error('ENOSPC: no space left on device, write');
    await verify(bytesOf(text));
    signal?.throwIfAborted();
    filesInMemory.set(this.locate(path), text);
  }

  async remove(path: string) {
    filesInMemory.delete(this.locate(path));
  }
}
