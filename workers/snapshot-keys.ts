import { basename, dirname } from 'node:path';
import { keyId } from '../io/key-id';
import { type Bytes, describeSealed, LONGEST_HEADER } from '../io/sealed-stream';
import { snapshotsIn } from '../io/snapshots/catalog';
import { FolderStore } from '../io/snapshots/folder';
import { openSnapshot } from '../io/snapshots/sealed';
import { count, someOf } from '../model/text';
import type { Config } from './config';
import { allOf, type Keys, ownKeys, readKeys } from './keyring';
import { createLogger } from './log';
import { withStore } from './moving/session';
import { hasTemporal } from './moving/transfer';

const lacks = (keys: Keys, id: string | undefined): boolean =>
  id !== undefined && !allOf(keys).some((key) => keyId(key) === id);

/** Opens a snapshot's file. Temporal is asked only for a key that has been retired. */
export async function openSnapshotFile(config: Config, file: string): Promise<Bytes> {
  let keys = await ownKeys(config);
  const [folder, name] = [new FolderStore(dirname(file)), basename(file)];
  if (
    lacks(keys, (await describeSealed(folder.read(name, LONGEST_HEADER), 0)).keyId) &&
    (await hasTemporal(config))
  ) {
    keys = await withStore(config, createLogger({ besideProgress: true }), (store) =>
      readKeys(config, store.keys),
    );
  }
  return (await openSnapshot(folder, name, allOf(keys))).plain;
}

/** Returns a sentence if any snapshot cannot be read, or is sealed with a key that is not at hand, as one of a lost installation is. */
export async function describeForeignSnapshots(config: Config, keys: Keys): Promise<string | undefined> {
  const folder = new FolderStore(config.snapshotsDir);
  const snapshots = await snapshotsIn(folder);
  const files = snapshots
    .filter((snapshot) => lacks(keys, snapshot.keyId))
    .map(({ path }) => folder.locate(path));
  if (files.length === 0) {
    const { path, unreadable } = snapshots.find((snapshot) => snapshot.unreadable) ?? {};
    return path && `Tenure cannot read the snapshot ${folder.locate(path)}: ${unreadable}`;
  }
  return `This installation lacks the key of ${count(files.length, 'snapshot')}: ${someOf(files)}. Add that key to encryption.keys, or remove the files.`;
}
