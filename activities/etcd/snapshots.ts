// Keeps a managed cluster's etcd snapshots, as sealed files in a folder of its own.
import { mkdir, readdir, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import {
  isDraft,
  newSnapshotFile,
  snapshotFolder,
  snapshotsIn,
  writeSnapshot,
} from '../../io/snapshot-files';
import { type EtcdAccess, readSnapshot } from '../../kubernetes/managed/etcd-snapshot';
import { type ClusterInventory, isLive } from '../../model/cluster/managed/inventory';
import { accessOf } from '../../model/cluster/managed/state';
import type { Snapshot } from '../../model/cluster/snapshots/schema';
import { runsEtcd } from '../../model/machine/roles';
import { messageOf } from '../../model/problem';
import type { Dependencies } from '../dependencies';
import { attemptSignal } from '../runtime/context';

const DEFAULT_KEPT = 5;
/** A draft that has not been written to for this long belongs to a process that has died. */
const ABANDONED_AFTER_MS = 3_600_000;

/** Takes a snapshot from the first member that gives one, and removes the oldest. Returns those that are kept. */
export async function takeSnapshot(
  { cluster, machines }: ClusterInventory,
  { secrets, snapshotsDir, store, log }: Dependencies,
): Promise<Snapshot[]> {
  const { metadata, spec, managed } = cluster;
  const folder = snapshotFolder(snapshotsDir, metadata);
  await mkdir(folder, { recursive: true, mode: 0o700 });

  const { ca, cert, key } = accessOf(cluster).etcd!;
  const access = { ca: await secrets.text(ca), cert: await secrets.text(cert), key: await secrets.text(key) };
  const hosts = machines
    .filter((machine) => isLive(machine) && runsEtcd(spec, machine.spec.roles))
    .flatMap(({ status }) => status.addresses);
  const file = newSnapshotFile(folder, managed!.controlPlaneVersion, store.clock.now());
  await save(file, hosts, access, (await store.keys.sealing()).keys[0]!);
  log(`Saved an etcd snapshot of cluster ${metadata.name}`, { cluster: metadata.name, file });
  return prune(folder, spec.keepSnapshots ?? DEFAULT_KEPT);
}

async function save(file: string, hosts: string[], access: EtcdAccess, key: Buffer): Promise<void> {
  let cause = 'the cluster has no etcd machine';
  for (const host of hosts) {
    try {
      return await writeSnapshot(file, readSnapshot(host, access), key, attemptSignal());
    } catch (error) {
      cause = `${host}: ${messageOf(error)}`;
    }
  }
  throw new Error(`no etcd member has given a snapshot (${cause})`);
}

async function prune(folder: string, kept: number): Promise<Snapshot[]> {
  for (const draft of (await readdir(folder)).filter(isDraft).map((name) => join(folder, name))) {
    // eslint-disable-next-line no-restricted-properties -- The file system dates a file by the real clock.
    if (Date.now() - (await stat(draft)).mtimeMs > ABANDONED_AFTER_MS) await rm(draft, { force: true });
  }
  const snapshots = await snapshotsIn(folder);
  for (const { file } of snapshots.slice(0, -kept)) await rm(file, { force: true });
  return snapshots.slice(-kept).map(({ file, time, size }) => ({ file, time, bytes: size }));
}
