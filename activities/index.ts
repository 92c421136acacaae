import type { Store } from '../store';
import { type ClusterActivities, clusterActivities } from './clusters';
import { type DismantlingActivities, dismantlingActivities } from './dismantling';
import { type EtcdActivities, etcdActivities } from './etcd';
import { EtcdClusters } from './etcd/cluster';
import { Gate } from './gate';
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
import { type SagaActivities, sagaActivities } from './sagas';
import type { Secrets } from './secrets';
import { type OrphanActivities, orphanActivities } from './strays';
import { Survivors } from './survivors';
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
    DismantlingActivities,
    OrphanActivities,
    SagaActivities {}

export interface Dependencies {
  platforms: Platforms;
  clusters: Clusters;
  secrets: Secrets;
  store: Store;
  log: (message: string, fields: object) => void;
  /** How soon another worker takes over a watcher whose own has died. */
  watcherFailoverMs?: number;
}

/** The dependencies, and what all activities in a process share on top of them. */
export interface Services extends Dependencies {
  etcds: EtcdClusters;
  survivors: Survivors;
  gate: Gate;
}

export function createActivities(dependencies: Dependencies): Activities {
  const { clusters, store } = dependencies;
  const etcds = new EtcdClusters(dependencies);
  const shared = { ...dependencies, etcds, survivors: new Survivors({ store, clusters, etcds }) };
  const services = { ...shared, gate: new Gate(shared) };
  return supervised<Activities>({
    ...instanceActivities(services),
    ...joinActivities(services),
    ...drainActivities(clusters),
    ...volumeActivities(clusters),
    ...etcdActivities(services),
    ...leaveActivities(clusters),
    ...logActivities(services),
    ...watcherActivities(services),
    ...orphanActivities(services),
    ...poolActivities(services),
    ...clusterActivities(services),
    ...dismantlingActivities(services),
    ...sagaActivities(store),
  });
}
