// What `tenure doctor` checks of the places where snapshots are kept. It writes nothing to any of them.
import { access, constants, stat } from 'node:fs/promises';
import { dirname } from 'node:path';
import { FolderStore } from '../io/snapshots/folder';
import { SnapshotStores } from '../io/snapshots/stores';
import { codeOf, messageOf } from '../model/problem';
import { count } from '../model/text';
import type { Config } from './config';

export function snapshotChecks(config: Config): [subject: string, check: () => Promise<string>][] {
  const stores = new SnapshotStores(config);
  return [undefined, ...stores.names].map((name) => [
    name ? `snapshot store ${name}` : 'snapshotsDir',
    async () => {
      const store = await stores.get(name);
      const place = store.locate('');
      if (store instanceof FolderStore) {
        await assertWritable(place).catch((error: unknown) => {
          throw new Error(`Tenure cannot write snapshots to ${place}: ${messageOf(error)}`);
        });
      }
      return `${place}, with ${count((await store.list('')).length, 'file')}`;
    },
  ]);
}

/** A folder is made with its first snapshot, so the nearest that exists decides. */
async function assertWritable(folder: string): Promise<void> {
  try {
    if (!(await stat(folder)).isDirectory()) throw new Error(`${folder} is not a folder.`);
    await access(folder, constants.W_OK | constants.X_OK);
  } catch (error) {
    if (codeOf(error) !== 'ENOENT') throw error;
    await assertWritable(dirname(folder));
  }
}
