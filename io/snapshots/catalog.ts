// The names of snapshots in a store: CLUSTER_UID/ID_VERSION.db.age. Earlier releases wrote them unsealed, as .db, and a
// Temporal worker seals those when it starts.
import pLimit from 'p-limit';
import { snapshotReason, type StoredSnapshot } from '../../model/cluster/snapshots/schema';
import { codeOf, sentenceOf } from '../../model/problem';
import { describeSealed, LONGEST_HEADER } from '../sealed-stream';
import type { SnapshotStore, StoredFile } from './store';

export const SEALED = '.age';
const PATH = /^([^/]+)_([^/_]+)\/(\d{8}T\d{6}\.\d+Z)_(v[^/]*)\.db(?:\.age)?$/;

/** Each read of a header takes a connection, and a bucket that allows no deletes can have thousands of files. */
const READS_AT_ONCE = 16;

export interface SnapshotFile extends StoredSnapshot {
  /** The UID of the cluster in whose folder it is. */
  clusterUid: string;
  /** The key that it is sealed with. */
  keyId?: string;
  /** Why the store does not give its header, if it does not. Its size is then that of its file, and its reason unknown. */
  unreadable?: string;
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
  // A folder whose name only begins like the cluster's, such as a copy that somebody has put aside, is not its folder.
  const start = cluster?.uid ? `${folderOf(cluster)}/` : '';
  const files = all.filter(
    ({ path }) => path.startsWith(start) && PATH.test(path) && !paths.has(path + SEALED),
  );
  const limit = pLimit(READS_AT_ONCE);
  const described = await Promise.all(files.map((file) => limit(() => describe(store, file))));
  return described.flat().sort((one, other) => (one.id < other.id ? -1 : 1));
}

/** Returns none for a file that has just been removed. One that is archived or on a bad sector must not hide the others. */
async function describe(store: SnapshotStore, { path, bytes }: StoredFile): Promise<SnapshotFile[]> {
  const [, , clusterUid = '', id = '', version = ''] = PATH.exec(path)!;
  const time = id.replace(/^(....)(..)(..)T(..)(..)/, '$1-$2-$3T$4:$5:');
  const named = { id, time, version, size: bytes, reason: undefined, store: store.name, path, clusterUid };
  if (!path.endsWith(SEALED) || bytes === 0) return [named];
  try {
    const { size, keyId, label } = await describeSealed(store.read(path, LONGEST_HEADER), bytes);
    return [{ ...named, size, reason: snapshotReason.safeParse(label).data, keyId }];
  } catch (error) {
    return codeOf(error) === 'ENOENT' ? [] : [{ ...named, unreadable: sentenceOf(error) }];
  }
}

/**
 * Those that a prune removes. `good` has just been written and verified. Only older ones go, so neither a wrong clock nor
 * two processes that prune at once can remove the last good one.
 */
export function surplusOf(snapshots: SnapshotFile[], good: string, kept: number): SnapshotFile[] {
  const older = snapshots.filter(({ id }) => id < good);
  return older.slice(0, Math.max(0, older.length + 1 - kept));
}

/** Removes the oldest, and returns those that are left. It asks `mayRemove` before each, and stops at the first no. */
export async function prune(
  store: SnapshotStore,
  snapshots: SnapshotFile[],
  good: string,
  kept: number,
  mayRemove?: () => Promise<boolean>,
): Promise<SnapshotFile[]> {
  const left = new Set(snapshots);
  for (const snapshot of surplusOf(snapshots, good, kept)) {
    if (mayRemove && !(await mayRemove())) break;
    await store.remove(snapshot.path);
    left.delete(snapshot);
  }
  return [...left];
}
