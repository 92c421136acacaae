import type { Secrets } from '../io/secrets';
import type { SnapshotStores } from '../io/snapshots/stores';
import type { ClusterClients } from '../kubernetes/cluster-client';
import type { ClusterCredentials } from '../kubernetes/managed/credentials';
import type { ReceiverSettings } from '../model/notifications/schema';
import type { Providers } from '../providers/runtime/configured-provider';
import type { Store } from '../store';
import type { LaterWorkCheck } from '../store/comparison/later-work';

/** What a process gives to its activities. */
export interface Dependencies {
  providers: Providers;
  clusters: ClusterClients;
  secrets: Secrets;
  store: Store;
  laterWork: LaterWorkCheck;
  credentials: ClusterCredentials;
  /** The receivers of notifications that are configured now, by name. */
  receivers: () => Record<string, ReceiverSettings>;
  snapshotStores: SnapshotStores;
  log: (message: string, fields: object) => void;
  /** How soon another Temporal worker takes over a watcher from one that has died. */
  watcherFailoverMs?: number;
}
