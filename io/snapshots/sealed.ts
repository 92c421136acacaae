// Writes and opens the file of a snapshot. Its content is what `etcdctl snapshot save` writes, and all else that is
// known about the cluster is a note in the seal's header.
import { Readable } from 'node:stream';
import { finished } from 'node:stream/promises';
import { TenureError } from '../../model/problem';
import { type Bytes, type Note, seal, unsealWithNote } from '../sealed-stream';
import { SEALED, snapshotsIn } from './catalog';
import type { SnapshotStore } from './store';

export interface OpenedSnapshot {
  plain: Bytes;
  /** The snapshots of earlier releases have none. */
  note?: string;
  /** Call it if `plain` may not be read to its end. */
  close(): void;
}

export async function openSnapshot(
  store: SnapshotStore,
  path: string,
  keys: Buffer[],
): Promise<OpenedSnapshot> {
  const source = Readable.from(store.read(path), { objectMode: false });
  const close = (): void => void source.destroy();
  if (path.endsWith('.db')) return { plain: source, close };
  try {
    const { plain, note } = await unsealWithNote(source, { keys }, 'The snapshot');
    return { plain: explainingDamage(plain, source), note, close };
  } catch (error) {
    close();
    throw explained(error, source);
  }
}

/** An error that is neither the store's nor about a key is the cipher's, whose own words would help nobody. */
function explained(error: unknown, source: Readable): unknown {
  return error === source.errored || error instanceof TenureError
    ? error
    : new Error('Its file is damaged or cut off.');
}

async function* explainingDamage(plain: Bytes, source: Readable): Bytes {
  try {
    yield* plain;
  } catch (error) {
    throw explained(error, source);
  }
}

/** The file is kept only if it can be opened and read to its end. */
export function writeSnapshot(
  store: SnapshotStore,
  path: string,
  plain: Bytes,
  { key, note, signal }: { key: Buffer; note?: Note; signal?: AbortSignal },
): Promise<void> {
  async function verify(written: Bytes): Promise<void> {
    const opened = await unsealWithNote(written, { keys: [key] }, 'The snapshot');
    await finished(Readable.from(opened.plain).resume());
  }
  return store.write(path, seal(plain, { key, note }), { verify, signal });
}

/** Replaces each snapshot that an earlier release has written by a sealed one. It can be repeated after a crash. */
export async function sealPlainSnapshots(
  store: SnapshotStore,
  keyOf: () => Promise<Buffer>,
  signal?: AbortSignal,
): Promise<void> {
  const paths = new Set((await store.list('')).map(({ path }) => path));
  for (const { path } of await snapshotsIn(store)) {
    const plain = path.replace(/\.age$/, '');
    if (!paths.has(plain)) continue;
    await writeSnapshot(store, plain + SEALED, store.read(plain), { key: await keyOf(), signal });
    await store.remove(plain);
  }
}
