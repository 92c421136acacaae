// The names of snapshots in a store: CLUSTER_UID/ID_VERSION.db.age. Earlier releases wrote them unsealed, as .db, and a
// Temporal worker seals those when it starts.
import { snapshotReason, type StoredSnapshot } from '../../model/cluster/snapshots/schema';
import { codeOf } from '../../model/problem';
import { describeSealed, LONGEST_HEADER } from '../sealed-stream';
import type { SnapshotStore, StoredFile } from './store';

export const SEALED = '.age';
const PATH = /^([^/]+)_([^/_]+)\/(\d{8}T\d{6}\.\d+Z)_(v[^/]*)\.db(?:\.age)?$/;

export interface SnapshotFile extends StoredSnapshot {
  /** The UID of the cluster in whose folder it is. */
  clusterUid: string;
  /** The key that it is sealed with. */
  keyId?: string;
}

/** Without a UID, it stands for every cluster that has had this name. */
interface Owner {
  name: string;
  uid?: string;
}

/** The UID keeps a later cluster of the same name from removing this one's snapshots. */
const folderOf = ({ name, uid = '' }: Owner): string => `${name.slice(0, 200)}_${uid}`;

export const idAt = (now: number): string => new Date(now).toISOString().replace(/[-:]/g, '');

export const pathOf = (cluster: Required<Owner>, id: string, version: string): string =>
  `${folderOf(cluster)}/${id}_${version}.db${SEALED}`;

/** The snapshots of a cluster, or of all clusters, oldest first. A file with any other name is not Tenure's. */
export async function snapshotsIn(store: SnapshotStore, cluster?: Owner): Promise<SnapshotFile[]> {
  const all = await store.list(cluster ? folderOf(cluster) : '');
  const paths = new Set(all.map(({ path }) => path));
  const files = all.filter(({ path }) => PATH.test(path) && !paths.has(path + SEALED));
  const described = await Promise.all(files.map((file) => describe(store, file).catch(noneIfRemoved)));
  return described.flat().sort((one, other) => (one.id < other.id ? -1 : 1));
}

function noneIfRemoved(error: unknown): never[] {
  if (codeOf(error) === 'ENOENT') return [];
  throw error;
}

async function describe(store: SnapshotStore, { path, bytes }: StoredFile): Promise<SnapshotFile> {
  const [, , clusterUid = '', id = '', version = ''] = PATH.exec(path)!;
  const time = id.replace(/^(....)(..)(..)T(..)(..)/, '$1-$2-$3T$4:$5:');
  const { size, keyId, label } =
    path.endsWith(SEALED) && bytes > 0
      ? await describeSealed(store.read(path, LONGEST_HEADER), bytes)
      : { size: bytes, keyId: undefined, label: undefined };
  const reason = snapshotReason.safeParse(label).data;
  return { id, time, version, size, reason, store: store.name, path, clusterUid, keyId };
}

/**
 * Removes the oldest, and returns those that are left. `good` has just been written and verified. Only older ones go, so
 * neither a wrong clock nor two processes that prune at once can remove the last good one.
 */
export async function prune(
  store: SnapshotStore,
  snapshots: SnapshotFile[],
  good: string,
  kept: number,
): Promise<SnapshotFile[]> {
  const older = snapshots.filter(({ id }) => id < good);
  const surplus = older.slice(0, Math.max(0, older.length + 1 - kept));
  for (const { path } of surplus) await store.remove(path);
  return snapshots.filter((snapshot) => !surplus.includes(snapshot));
}
