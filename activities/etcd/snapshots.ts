// Keeps a managed cluster's etcd snapshots, as files in a folder of its own.
import { randomUUID } from 'node:crypto';
import { createWriteStream } from 'node:fs';
import { mkdir, readdir, rename, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { type EtcdAccess, readSnapshot } from '../../kubernetes/managed/etcd-snapshot';
import { type ClusterInventory, isLive } from '../../model/managed/inventory';
import type { Snapshot } from '../../model/managed/schema';
import { accessOf } from '../../model/managed/state';
import { messageOf } from '../../model/problem';
import { runsEtcd } from '../../model/roles';
import type { Dependencies } from '../dependencies';
import { attemptSignal } from '../runtime/context';

const DEFAULT_KEPT = 5;
/** A draft that has not been written to for this long belongs to a process that has died. */
const ABANDONED_AFTER_MS = 3_600_000;

/** Takes a snapshot from the first member that gives one, and removes the oldest. Returns those that are kept. */
export async function takeSnapshot(
  { cluster, machines }: ClusterInventory,
  { secrets, snapshotsDir, log }: Dependencies,
): Promise<Snapshot[]> {
  const { metadata, spec, managed } = cluster;
  // The UID keeps a later cluster of the same name from removing this one's snapshots.
  const folder = join(snapshotsDir, `${metadata.name.slice(0, 200)}_${metadata.uid}`);
  await mkdir(folder, { recursive: true, mode: 0o700 });

  const { ca, cert, key } = accessOf(cluster).etcd!;
  const access = { ca: await secrets.text(ca), cert: await secrets.text(cert), key: await secrets.text(key) };
  const hosts = machines
    .filter((machine) => isLive(machine) && runsEtcd(spec, machine.spec.roles))
    .flatMap(({ status }) => status.addresses);
  const file = join(
    folder,
    `${new Date().toISOString().replace(/[-:]/g, '')}_${managed!.controlPlaneVersion}.db`,
  );
  await save(file, hosts, access);
  log(`Saved an etcd snapshot of cluster ${metadata.name}`, { cluster: metadata.name, file });
  return prune(folder, spec.keepSnapshots ?? DEFAULT_KEPT);
}

/** The file gets its name only when it is complete and on disk. */
async function save(file: string, hosts: string[], access: EtcdAccess): Promise<void> {
  let cause = 'the cluster has no etcd machine';
  for (const host of hosts) {
    const draft = `${file}.${randomUUID()}.draft`;
    try {
      await pipeline(readSnapshot(host, access), createWriteStream(draft, { mode: 0o600, flush: true }), {
        signal: attemptSignal(),
      });
      return await rename(draft, file);
    } catch (error) {
      await rm(draft, { force: true });
      cause = `${host}: ${messageOf(error)}`;
    }
  }
  throw new Error(`no etcd member has given a snapshot (${cause})`);
}

async function prune(folder: string, kept: number): Promise<Snapshot[]> {
  const snapshots: Snapshot[] = [];
  // The names begin with the time. A file with any other name is not Tenure's.
  for (const name of (await readdir(folder))
    .filter((each) => /^\d{8}T[\d.]+Z_v.*\.(db|draft)$/.test(each))
    .sort()) {
    const file = join(folder, name);
    const { size, mtime } = await stat(file);
    if (name.endsWith('.db')) snapshots.push({ file, time: mtime.toISOString(), bytes: size });
    else if (Date.now() - mtime.getTime() > ABANDONED_AFTER_MS) await rm(file, { force: true });
  }
  for (const { file } of snapshots.slice(0, -kept)) await rm(file, { force: true });
  return snapshots.slice(-kept);
}
