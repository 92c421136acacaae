import { ClusterOwnership } from './clusters/ownership';
import type { Dependencies } from './dependencies';
import { EtcdClusters } from './etcd/cluster';
import { DestroyGuard } from './instances/destroy-guard';

/** The dependencies, and the objects that all activities in a process share. */
export interface Services extends Dependencies {
  etcds: EtcdClusters;
  ownership: ClusterOwnership;
  guard: DestroyGuard;
}

export function createServices(dependencies: Dependencies): Services {
  const etcds = new EtcdClusters(dependencies);
  const ownership = new ClusterOwnership({ ...dependencies, etcds });
  const guard = new DestroyGuard({ ...dependencies, etcds, ownership });
  return { ...dependencies, etcds, ownership, guard };
}
