import { type AddressActivities, addressActivities } from './addresses';
import { type AdoptionActivities, adoptionActivities } from './adoption';
import { type ReleaseActivities, releaseActivities } from './adoption/release';
import { type CascadeDeleteActivities, cascadeDeleteActivities } from './clusters/cascade-delete';
import { type FoundingActivities, foundingActivities } from './clusters/founding';
import { type ReconcileActivities, reconcileActivities } from './clusters/reconcile';
import { type TakeoverActivities, takeoverActivities } from './clusters/takeover';
import { type ClusterWatchActivities, clusterWatchActivities } from './clusters/watch';
import type { Dependencies } from './dependencies';
import { type EtcdActivities, etcdActivities } from './etcd';
import { type InstanceCreateActivities, instanceCreateActivities } from './instances/create';
import { type InstanceDestroyActivities, instanceDestroyActivities } from './instances/destroy';
import { type LogActivities, logActivities } from './instances/logs';
import { type RecallActivities, recallActivities } from './instances/recall';
import { type ControlPlaneActivities, controlPlaneActivities } from './nodes/control-plane';
import { type DrainActivities, drainActivities } from './nodes/drain';
import { type HealingActivities, healingActivities } from './nodes/healing';
import { type JoinActivities, joinActivities } from './nodes/join';
import { type MaintenanceActivities, maintenanceActivities } from './nodes/maintenance';
import { type RebootTurnActivities, rebootTurnActivities } from './nodes/reboot-turn';
import { type NodeRemovalActivities, nodeRemovalActivities } from './nodes/removal';
import { type UpgradeActivities, upgradeActivities } from './nodes/upgrade';
import { type NotificationActivities, notificationActivities } from './notifications';
import { type PauseActivities, pauseActivities } from './pause';
import { withPauseGate } from './pause/gate';
import { type PoolActivities, poolActivities } from './pools';
import { type ProtectionActivities, protectionActivities } from './protection';
import { type RestoreActivities, restoreActivities } from './restore';
import { type FirstMachineActivities, firstMachineActivities } from './restore/first-machine';
import { withHeartbeats } from './runtime/heartbeats';
import { withLocalCalls } from './runtime/local';
import { withSharedCalls } from './runtime/shared-calls';
import { type SagaActivities, sagaActivities } from './sagas';
import { createServices } from './services';
import { type WatcherActivities, watcherActivities } from './watcher';
import { type OrphanActivities, orphanActivities } from './watcher/orphans';

/** The name of each method is an activity type in recorded histories, so it never changes. */
export interface Activities
  extends
    InstanceCreateActivities,
    InstanceDestroyActivities,
    RecallActivities,
    AddressActivities,
    LogActivities,
    JoinActivities,
    DrainActivities,
    NodeRemovalActivities,
    AdoptionActivities,
    ReleaseActivities,
    MaintenanceActivities,
    RebootTurnActivities,
    HealingActivities,
    UpgradeActivities,
    TakeoverActivities,
    EtcdActivities,
    PoolActivities,
    ProtectionActivities,
    ClusterWatchActivities,
    FoundingActivities,
    ControlPlaneActivities,
    ReconcileActivities,
    RestoreActivities,
    FirstMachineActivities,
    CascadeDeleteActivities,
    WatcherActivities,
    OrphanActivities,
    NotificationActivities,
    PauseActivities,
    SagaActivities {}

export function createActivities(dependencies: Dependencies): Activities {
  const services = createServices(dependencies);
  const activities: Omit<Activities, keyof PauseActivities> = {
    ...instanceCreateActivities(services),
    ...instanceDestroyActivities(services),
    ...recallActivities(services),
    ...addressActivities(services),
    ...logActivities(services),
    ...joinActivities(services),
    ...drainActivities(services),
    ...nodeRemovalActivities(services),
    ...adoptionActivities(services),
    ...releaseActivities(services),
    ...maintenanceActivities(services),
    ...rebootTurnActivities(services.store),
    ...healingActivities(services),
    ...upgradeActivities(services),
    ...takeoverActivities(services),
    ...etcdActivities(services),
    ...poolActivities(services),
    ...protectionActivities(services.store),
    ...clusterWatchActivities(services),
    ...foundingActivities(services),
    ...controlPlaneActivities(services),
    ...reconcileActivities(services),
    ...restoreActivities(services),
    ...firstMachineActivities(services),
    ...cascadeDeleteActivities(services),
    ...watcherActivities(services),
    ...orphanActivities(services),
    ...notificationActivities(services),
    ...sagaActivities(services.store),
  };
  const gated = { ...withPauseGate(services.store, activities), ...pauseActivities(services) };
  const { clock } = services.store;
  const shared = withSharedCalls<Activities>(services.store, gated);
  return withHeartbeats(withLocalCalls(services.providers, shared, clock), clock);
}
