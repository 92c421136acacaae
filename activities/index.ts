import type { Progress, SagaKind } from '../model/record';
import type { Store } from '../store';
import { type ClusterActivities, clusterActivities } from './clusters';
import { type DismantlingActivities, dismantlingActivities } from './dismantling';
import { type EtcdActivities, etcdActivities } from './etcd';
import { type InstanceActivities, instanceActivities } from './instances';
import type { Clusters } from './kubernetes/cluster-access';
import { type DrainActivities, drainActivities } from './kubernetes/drain';
import { type JoinActivities, joinActivities } from './kubernetes/joining';
import { type LeaveActivities, leaveActivities } from './kubernetes/leaving';
import { type VolumeActivities, volumeActivities } from './kubernetes/volumes';
import { type LogActivities, logActivities } from './logs';
import type { Platforms } from './platform';
import { type PoolActivities, poolActivities } from './pools';
import { supervised } from './runtime';
import type { Secrets } from './secrets';
import { type WatcherActivities, watcherActivities } from './watcher';

export interface Activities
  extends
    InstanceActivities,
    JoinActivities,
    DrainActivities,
    VolumeActivities,
    EtcdActivities,
    LeaveActivities,
    LogActivities,
    WatcherActivities,
    PoolActivities,
    ClusterActivities,
    DismantlingActivities {
  readProgress(saga: SagaKind, uid: string): Promise<Progress | undefined>;
}

export interface Dependencies {
  platforms: Platforms;
  clusters: Clusters;
  secrets: Secrets;
  store: Store;
}

export function createActivities(dependencies: Dependencies): Activities {
  const { clusters, store } = dependencies;
  return supervised<Activities>({
    ...instanceActivities(dependencies),
    ...joinActivities(dependencies),
    ...drainActivities(clusters),
    ...volumeActivities(clusters),
    ...etcdActivities(dependencies),
    ...leaveActivities(clusters),
    ...logActivities(dependencies),
    ...watcherActivities(dependencies),
    ...poolActivities(dependencies),
    ...clusterActivities(dependencies),
    ...dismantlingActivities(dependencies),
    readProgress: (saga, uid) => store.machines.readProgress(saga, uid),
  });
}
