import type { Secrets } from '../io/secrets';
import type { ClusterClients } from '../kubernetes/cluster-client';
import type { Providers } from '../providers/runtime/configured-provider';
import type { Store } from '../store';

/** What a process gives to its activities. */
export interface Dependencies {
  providers: Providers;
  clusters: ClusterClients;
  secrets: Secrets;
  store: Store;
  log: (message: string, fields: object) => void;
  /** How soon another Temporal worker takes over a watcher from one that has died. */
  watcherFailoverMs?: number;
}
