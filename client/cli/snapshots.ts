import { existsSync } from 'node:fs';
import { writeWholeFile } from '../../io/whole-file';
import { TenureError } from '../../model/problem';
import type { Tenure } from '..';
import { print, printData, remark, Table } from './output';
import { report } from './report';

export async function listSnapshots(
  tenure: Tenure,
  words: string[],
  { cluster, output, ...others }: { cluster?: string; output?: string },
): Promise<void> {
  if (!cluster || words.length > 0 || Object.values(others).some(Boolean)) {
    throw new TenureError(400, 'Snapshots need --cluster NAME, and take only --output besides.');
  }
  const items = await tenure.clusters.snapshots(cluster);
  if (output === 'json' || output === 'yaml') return printData(output, { items });
  if (items.length === 0) return remark('No snapshots found.');
  if (output === 'name') return print(...items.map(({ id }) => id));
  const rows = items.map(({ id, time, version, size, reason }) => [
    id,
    time,
    version,
    `${(size / 2 ** 20).toFixed(1)}Mi`,
    reason ?? '',
  ]);
  print(...new Table().format([['ID', 'TIME', 'VERSION', 'SIZE', 'REASON'], ...rows]));
}

export async function downloadSnapshot(
  tenure: Tenure,
  cluster: string,
  id: string,
  file: string,
): Promise<void> {
  await savePlain(file, () => tenure.clusters.downloadSnapshot(cluster, id));
}

/** It needs no service, so it also works when all that is left of an installation is its key. */
export async function unsealSnapshot(
  sealed: string,
  file: string,
  options: { config?: string },
): Promise<void> {
  const [{ loadConfig }, { openSnapshotFile }] = await Promise.all([
    import('../../workers/config'),
    import('../../workers/snapshot-keys'),
  ]);
  await savePlain(file, async () => openSnapshotFile(await loadConfig(options.config), sealed));
}

type Bytes = AsyncIterable<Uint8Array>;

async function savePlain(file: string, read: () => Bytes | Promise<Bytes>): Promise<void> {
  if (existsSync(file)) {
    throw new TenureError(400, `${file} exists already. Remove it, or choose another name.`);
  }
  await writeWholeFile(file, await read());
  print(`Saved the plain snapshot to ${file}. It holds every Secret of its cluster.`);
  report({ kind: 'file', name: file, outcome: 'written' });
}
