// `tenure backup` and `tenure restore`. The embedded server's database is saved whole. Of any other Temporal, the records are.
import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { cp, mkdir, rename } from 'node:fs/promises';
import { join } from 'node:path';
import { DatabaseSync } from '@photostructure/sqlite';
import { snapshotsIn } from '../../io/snapshots/catalog';
import { FolderStore, isDraft } from '../../io/snapshots/folder';
import { TenureError } from '../../model/problem';
import { someOf } from '../../model/text';
import type { Store } from '../../store';
import { readRecords } from '../../store/records';
import type { Config } from '../config';
import { isDataFolderLocked, lockDataFolder } from '../data-folder';
import { openInstallation } from '../installation';
import { checkKeys, KEY_FILES, type Keys, readKeys, settleKeys } from '../keyring';
import type { Logger } from '../log';
import { describeForeignSnapshots } from '../snapshot-keys';
import { markFolderAsRestored } from '../start-mark';
import { temporalTarget } from '../temporal';
import { type Archive, assertCanWrite, describeSeals, pack, unpack } from './archive';
import { withScratchFolder } from './scratch';
import { recordCommand, withStore } from './session';
import { assertExists, DATABASE, loadRecords, saveRecords, summaryOf } from './transfer';

/** The files of the data folder that go with its database. */
const KEYS = ['token', ...KEY_FILES];
const SNAPSHOTS = 'snapshots';

const AFTERWARDS =
  'It compares its records with the platforms before it acts. If they differ, it stays paused, and tenure get installation says what to do.';

export async function backUp(config: Config, archive: Archive, log: Logger): Promise<string> {
  const { snapshotsDir } = config;
  await assertExists(config);
  await assertCanWrite(archive.file);
  return withScratchFolder(config, async (folder) => {
    const time = new Date().toISOString();
    // A key is stored before anything that it seals, so the keys are saved last.
    if (existsSync(snapshotsDir)) {
      const options = { recursive: true, dereference: true, filter: (file: string) => !isDraft(file) };
      await cp(snapshotsDir, join(folder, SNAPSHOTS), options);
    }
    const { what, keys, lacking } = await withStore(config, log, async (store) => ({
      ...(await saveState(config, store, folder)),
      lacking: await clustersWithoutSnapshots(store, join(folder, SNAPSHOTS)),
    }));
    const foreign = await describeForeignSnapshots(config, keys);
    if (foreign) log.warn(foreign);
    await pack(folder, archive, keys, { kind: 'backup', id: randomUUID(), time });
    if (lacking.length > 0) {
      throw new TenureError(
        409,
        `Saved ${what} to ${archive.file}, but without the snapshots of ${someOf(lacking)}, which are not in ${snapshotsDir}. Run it where the Temporal workers' snapshotsDir is.`,
      );
    }
    return `Saved ${what} to ${archive.file}. ${describeSeals(archive, keys)} It lacks the configuration and the secrets folder.`;
  });
}

/** The clusters that have taken snapshots, of which this folder has none. */
async function clustersWithoutSnapshots(store: Store, folder: string): Promise<string[]> {
  const lacking: string[] = [];
  for (const { metadata, spec, status } of await store.clusters.list()) {
    const saved = await snapshotsIn(new FolderStore(folder), metadata);
    if (status.snapshots?.length && !spec.snapshots?.store && saved.length === 0) lacking.push(metadata.name);
  }
  return lacking;
}

async function saveState(
  config: Config,
  store: Store,
  folder: string,
): Promise<{ what: string; keys: Keys }> {
  const { dataDir } = config;
  let keys = await checkKeys(config, store.keys);
  // An earlier release's data may be under several keys. With a keyring, the one that seals the file opens them all.
  if (keys.generation === 0 && keys.configured.length > 1) keys = await settleKeys(config, store.keys);
  await openInstallation(store.client, undefined);
  await recordCommand(store, 'backup', 'Its records and its keys are written to a file.');
  let what = "Temporal's database";
  if ((await temporalTarget(config)).embedded) {
    copyDatabase(join(dataDir, DATABASE), join(folder, DATABASE));
    for (const key of KEYS.filter((each) => existsSync(join(dataDir, each)))) {
      await cp(join(dataDir, key), join(folder, key), { dereference: true });
    }
  } else {
    const records = await readRecords(store);
    await saveRecords(config, folder, records, keys);
    what = summaryOf(records);
  }
  if ((await readKeys(config, store.keys)).generation !== keys.generation) {
    throw new TenureError(409, "The installation's key has changed during the backup. Run it again.");
  }
  return { what, keys };
}

/** SQLite reads the database as of one moment, while the server goes on writing. */
function copyDatabase(from: string, to: string): void {
  // Temporal's schema has strings in double quotes.
  const database = new DatabaseSync(from, {
    readOnly: true,
    timeout: 10_000,
    enableDoubleQuotedStringLiterals: true,
  });
  try {
    database.prepare('VACUUM INTO ?').run(to);
  } finally {
    database.close();
  }
}

export async function restore(config: Config, archive: Archive, log: Logger): Promise<string> {
  const { snapshotsDir } = config;
  return withScratchFolder(config, async (folder) => {
    const manifest = await unpack(config, archive, folder, 'backup');
    const outcome = existsSync(join(folder, DATABASE))
      ? `${await restoreDatabase(config, folder)} Start Tenure.`
      : await loadRecords(config, folder, manifest, log);
    if (existsSync(join(folder, SNAPSHOTS))) {
      await cp(join(folder, SNAPSHOTS), snapshotsDir, { recursive: true, force: false });
    }
    return `The backup is of ${manifest.time}. ${outcome} ${AFTERWARDS}`;
  });
}

/** What the data folder has is moved aside, and never deleted. */
async function restoreDatabase(config: Config, folder: string): Promise<string> {
  const { dataDir } = config;
  if (!(await temporalTarget(config)).embedded) {
    throw new TenureError(
      400,
      'This is a backup of the embedded server. Restore it there, and then move it with tenure export.',
    );
  }
  if (isDataFolderLocked(dataDir)) {
    throw new TenureError(409, `tenure serve is using ${dataDir}. Stop it first.`);
  }
  const unlock = await lockDataFolder(dataDir);
  try {
    await markFolderAsRestored(dataDir);
    const incoming = [...KEYS, DATABASE].filter((name) => existsSync(join(folder, name)));
    // The database goes first and comes last, so that it is never beside another one's log or keys.
    const outgoing = [DATABASE, `${DATABASE}-wal`, `${DATABASE}-shm`, ...incoming.slice(0, -1)].filter(
      (name) => existsSync(join(dataDir, name)),
    );
    const aside = join(dataDir, `replaced-${new Date().toISOString().replaceAll(':', '')}`);
    if (outgoing.length > 0) await mkdir(aside, { mode: 0o700 });
    for (const name of outgoing) await rename(join(dataDir, name), join(aside, name));
    for (const name of incoming) await rename(join(folder, name), join(dataDir, name));
    return outgoing.length > 0
      ? `It is restored, and what it has replaced is in ${aside}.`
      : 'It is restored.';
  } finally {
    unlock();
  }
}
