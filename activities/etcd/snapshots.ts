// Takes a managed cluster's etcd snapshots, and keeps them sealed in its store.
import type { Clock } from '../../io/clock';
import type { Secrets } from '../../io/secrets';
import { idAt, pathOf, prune, snapshotsIn, surplusOf } from '../../io/snapshots/catalog';
import { writeSnapshot } from '../../io/snapshots/sealed';
import type { SnapshotStore } from '../../io/snapshots/store';
import { type EtcdAccess, readRevision, readSnapshot } from '../../kubernetes/managed/etcd-snapshot';
import type { SnapshotNote } from '../../kubernetes/restore/snapshot';
import {
  type ClusterInventory,
  isLive,
  serverPoolsOf,
  serversOf,
} from '../../model/cluster/managed/inventory';
import { accessOf } from '../../model/cluster/managed/state';
import { isRestoring } from '../../model/cluster/restore/state';
import type { Snapshot, SnapshotReason, StoredSnapshot } from '../../model/cluster/snapshots/schema';
import { runsEtcd } from '../../model/machine/roles';
import { messageOf } from '../../model/problem';
import type { ClusterRecord } from '../../model/stored/owners';
import { asOldServer } from '../../store/old-servers';
import type { Dependencies } from '../dependencies';
import { attemptSignal } from '../runtime/context';
import { settingsOf } from './settings';

const DEFAULT_KEPT = 5;
/** A bucket's client gives up on a call after three tries of a minute each. */
const LONGEST_REMOVAL_MS = 4 * 60_000;
/** How long a member has to answer. Somebody is waiting for a restore or a delete, whose members are often dead. */
const ANSWERS_WITHIN_MS = { usual: 10_000, last: 4_000 };

/** The fault is etcd's, and not the store's. */
export class NoSnapshot extends Error {}

export interface Saved {
  id: string;
  /** Those that the store has now. */
  snapshots: Snapshot[];
}

/** Takes a snapshot from a member that has a quorum, and then removes the oldest. */
export async function takeSnapshot(
  inventory: ClusterInventory,
  dependencies: Dependencies,
  reason: SnapshotReason,
): Promise<Saved> {
  const { metadata, spec } = inventory.cluster;
  const target = await dependencies.snapshotStores.get(spec.snapshots?.store);
  const id = await save(inventory, dependencies, reason, target);
  const all = await snapshotsIn(target, metadata);
  const kept = spec.keepSnapshots ?? DEFAULT_KEPT;
  // A restore that has been asked for meanwhile may need the oldest.
  const mayRemove = async (): Promise<boolean> => {
    const current = await dependencies.store.clusters.read(metadata.name);
    return current !== undefined && !isRestoring(current);
  };
  const left = await prune(target, all, id, kept, mayRemove).catch((error: unknown) => {
    // A bucket may allow no deletes, and leave the pruning to its own rules.
    dependencies.log(`Cannot remove old snapshots of cluster ${metadata.name}`, { cause: messageOf(error) });
    return all.slice(-kept);
  });
  return { id, snapshots: left.map((each) => inStatus(target, each)) };
}

/**
 * Whether the snapshot of the cluster's restore may yet be removed. A prune begins no removal once the restore is in the
 * record, but one that it has begun just before can still land. That prune follows a snapshot which is in the store
 * already, so the store shows which files it is after.
 */
export async function mayYetBePruned(
  { metadata, spec, status, restore }: ClusterRecord,
  { store, snapshotStores }: Dependencies,
): Promise<boolean> {
  if (store.clock.now() >= Date.parse(status.restore!.startedAt) + LONGEST_REMOVAL_MS) return false;
  const { snapshot } = restore!;
  const all = await snapshotsIn(await snapshotStores.get(snapshot.store), metadata);
  const newest = all.findLast(({ reason }) => reason !== 'restore' && reason !== 'delete');
  const surplus = newest ? surplusOf(all, newest.id, spec.keepSnapshots ?? DEFAULT_KEPT) : [];
  return surplus.some(({ id }) => id === snapshot.id);
}

/**
 * Saves what is about to be destroyed. It also takes the data of a member without a quorum, falls back on `snapshotsDir`
 * if the cluster's own store fails, and removes no snapshot.
 */
export async function takeLastSnapshot(
  inventory: ClusterInventory,
  dependencies: Dependencies,
  reason: 'restore' | 'delete',
): Promise<Saved> {
  const { metadata, spec, status } = inventory.cluster;
  const saveTo = async (name?: string): Promise<Saved> => {
    const target = await dependencies.snapshotStores.get(name);
    const id = await save(inventory, dependencies, reason, target);
    const saved = (await snapshotsIn(target, metadata)).filter((each) => each.id === id);
    return { id, snapshots: [...(status.snapshots ?? []), ...saved.map((each) => inStatus(target, each))] };
  };
  return saveTo(spec.snapshots?.store).catch((error: unknown) => {
    if (error instanceof NoSnapshot || !spec.snapshots?.store) throw error;
    return saveTo();
  });
}

function inStatus(target: SnapshotStore, { path, time, size }: StoredSnapshot): Snapshot {
  return { file: target.locate(path), time, bytes: size };
}

export async function etcdAccessOf(cluster: ClusterRecord, secrets: Secrets): Promise<EtcdAccess> {
  const { ca, cert, key } = accessOf(cluster).etcd!;
  return { ca: await secrets.text(ca), cert: await secrets.text(cert), key: await secrets.text(key) };
}

async function save(
  inventory: ClusterInventory,
  dependencies: Dependencies,
  reason: SnapshotReason,
  target: SnapshotStore,
): Promise<string> {
  const { secrets, store, log } = dependencies;
  const { cluster, machines } = inventory;
  const access = await etcdAccessOf(cluster, secrets);
  let hosts = machines
    .filter((machine) => isLive(machine) && runsEtcd(cluster.spec, machine.spec.roles))
    .flatMap(({ status }) => status.addresses);
  if (hosts.length === 0) throw noSnapshot('the cluster has no etcd machine');

  for (;;) {
    const host = await bestOf(hosts, access, reason === 'restore' || reason === 'delete');
    const id = idAt(store.clock.now());
    const path = pathOf(cluster.metadata, id, cluster.managed!.controlPlaneVersion);
    const note = {
      label: reason,
      text: JSON.stringify(await noteOn(inventory, dependencies, id, { host, access })),
    };
    const options = { key: (await store.keys.sealing()).keys[0]!, note, signal: attemptSignal() };
    try {
      await writeSnapshot(target, path, snapshotFrom(host, access, store.clock), options);
      const { name } = cluster.metadata;
      log(`Saved an etcd snapshot of cluster ${name}`, { cluster: name, file: target.locate(path), reason });
      return id;
    } catch (error) {
      hosts = hosts.filter((other) => other !== host);
      if (!(error instanceof NoSnapshot) || hosts.length === 0) throw error;
    }
  }
}

const noSnapshot = (cause: string): NoSnapshot =>
  new NoSnapshot(`no etcd member has given a snapshot (${cause})`);

async function* snapshotFrom(host: string, access: EtcdAccess, clock: Clock): AsyncGenerator<Uint8Array> {
  try {
    yield* readSnapshot(host, access, clock);
  } catch (error) {
    throw noSnapshot(`${host}: ${messageOf(error)}`);
  }
}

/** The first host whose member has a quorum, since one that is cut off has old data. For a last snapshot, the newest data will do. */
async function bestOf(hosts: string[], access: EtcdAccess, isLast: boolean): Promise<string> {
  const timeoutMs = isLast ? ANSWERS_WITHIN_MS.last : ANSWERS_WITHIN_MS.usual;
  const ask = (needsQuorum: boolean): Promise<{ host: string; revision: number }>[] =>
    hosts.map(async (host) => ({
      host,
      revision: await readRevision(host, access, { needsQuorum, timeoutMs }),
    }));
  const alone = Promise.allSettled(isLast ? ask(false) : []);
  try {
    return (await Promise.any(ask(true))).host;
  } catch (error) {
    const answers = (await alone).flatMap((each) => (each.status === 'fulfilled' ? each.value : []));
    const [newest] = answers.sort((one, other) => other.revision - one.revision);
    if (newest) return newest.host;
    throw noSnapshot(`${hosts[0]}: ${messageOf((error as AggregateError).errors[0])}`);
  }
}

async function noteOn(
  inventory: ClusterInventory,
  dependencies: Dependencies,
  id: string,
  member: { host: string; access: EtcdAccess },
): Promise<SnapshotNote> {
  const { metadata, spec, managed, founding } = inventory.cluster;
  return {
    id,
    cluster: { metadata, spec, managed, founding },
    keys: await dependencies.credentials.keysOf(metadata.uid),
    pools: serverPoolsOf(inventory).map(({ metadata, spec, appliedReplicas, beforeAdoption }) => ({
      metadata,
      spec,
      appliedReplicas,
      beforeAdoption,
    })),
    servers: serversOf(inventory).filter(isLive).map(asOldServer),
    settings: await settingsOf(inventory.cluster, dependencies, member),
  };
}
