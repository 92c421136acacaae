// What a snapshot knows about its cluster besides etcd's data, and whether it may be restored.
import type { Bytes } from '../../io/sealed-stream';
import { type OpenedSnapshot, openSnapshot } from '../../io/snapshots/sealed';
import type { SnapshotStores } from '../../io/snapshots/stores';
import type { ClusterSpec } from '../../model/cluster/schema';
import type { FoundingSettings, StoredSnapshot } from '../../model/cluster/snapshots/schema';
import type { ClusterRecord, OldServer, PoolRecord } from '../../model/stored/owners';
import type { ClusterKeys } from '../managed/keys';
import { asNewCluster } from './database';

/** With this, a snapshot brings its cluster back in another installation. It is stored, so fields may be added and never changed. */
export interface SnapshotNote {
  id: string;
  cluster: Pick<ClusterRecord, 'metadata' | 'spec' | 'managed' | 'founding'>;
  keys: ClusterKeys;
  /** Its control-plane pools. The file of one whose machines were adopted may still say `replicas: 0`. */
  pools: Pick<PoolRecord, 'metadata' | 'spec' | 'appliedReplicas' | 'beforeAdoption'>[];
  /** Its control-plane machines. */
  servers: OldServer[];
  settings?: FoundingSettings;
}

/** One snapshot, with the keys that open it. */
export class SnapshotReader {
  constructor(
    private readonly stores: SnapshotStores,
    private readonly snapshot: StoredSnapshot,
    private readonly keys: Buffer[],
  ) {}

  /** Reads only the start of the file. The snapshots of earlier releases have no note. */
  async note(): Promise<SnapshotNote | undefined> {
    const opened = await this.open();
    opened.close();
    return opened.note === undefined ? undefined : (JSON.parse(opened.note) as SnapshotNote);
  }

  /** Yields what a new etcd starts from. */
  async *database(revision: number): Bytes {
    const all: OpenedSnapshot[] = [];
    try {
      yield* asNewCluster(async () => {
        all.push(await this.open());
        return all.at(-1)!.plain;
      }, revision);
    } finally {
      for (const opened of all) opened.close();
    }
  }

  /** Reads all of it as a restore does, and throws unless it is whole. Returns its note. */
  async verify(
    cluster: ClusterSpec,
    { serverCa }: ClusterKeys,
    signal?: AbortSignal,
  ): Promise<SnapshotNote | undefined> {
    const note = await this.note();
    // Without a note, only the data says whose it is. Every namespace has the CA in a ConfigMap, unless the API server
    // encrypts those, and the last lines of a certificate are its signature.
    const mayBeEncrypted = JSON.stringify(cluster.clusterConfig ?? {}).includes('encryption-provider-config');
    const mark = serverCa.cert.trim().split('\n').at(-3) ?? '';
    let [isOwn, tail] = [note !== undefined || mayBeEncrypted, Buffer.alloc(0)];
    for await (const chunk of this.database(1)) {
      signal?.throwIfAborted();
      if (isOwn) continue;
      const window = Buffer.concat([tail, chunk]);
      [isOwn, tail] = [window.includes(mark), window.subarray(-mark.length)];
    }
    if (!isOwn) throw new Error("It is of another cluster, because its data lacks this one's CA.");
    return note;
  }

  private async open(): Promise<OpenedSnapshot> {
    return openSnapshot(await this.stores.get(this.snapshot.store), this.snapshot.path, this.keys);
  }
}

/** Says why the file is not what its name and its folder say, if it is not. */
export function whyMisplaced(note: SnapshotNote, id: string, clusterUid: string): string | undefined {
  const { name, uid } = note.cluster.metadata;
  if (uid !== clusterUid) return `It is of another cluster: ${name}, with the UID ${uid}.`;
  return note.id === id ? undefined : `Its file has been renamed, and holds the snapshot ${note.id}.`;
}
