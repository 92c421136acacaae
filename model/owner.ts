import type { ClusterSpec, ClusterStatus } from './cluster';
import type { Deletion } from './deletion';
import type { EventLog } from './event-log';
import type { Founding } from './managed/founding';
import type { LastChange, Metadata } from './metadata';

export type OwnerKind = 'pool' | 'cluster';

/** A pool or a cluster as its workflow stores it. */
export interface OwnerRecord<Spec, Status> extends EventLog {
  metadata: Metadata;
  spec: Spec;
  status: Status;
  deletion?: Deletion;
  /** The number of delete requests so far. Each new request retries the teardowns that have failed. */
  deleteRequests?: number;
  servedRequests?: number;
  /** How many times its manifest has changed. */
  generation?: number;
  lastChange?: LastChange;
  /** Who last changed a pool's template or restarted it, and who last changed its replicas. */
  rolledBy?: string;
  scaledBy?: string;
}

/** How far the cluster's workflow has brought a managed cluster. */
export interface ManagedState {
  hasKeys?: boolean;
  /** The cluster has the role binding for issued kubeconfigs, and the fence's policy. */
  isSetUp?: boolean;
  /** A digest of the add-ons that were applied last. */
  addons?: string;
  /** Set once all of its first control-plane machines have joined. Worker nodes wait for this. */
  controlPlaneComplete?: boolean;
  /** The version that new control-plane machines get. An upgrade changes this one first. */
  controlPlaneVersion: string;
  /** The version that new worker nodes get, and that kube-proxy runs. */
  workerVersion: string;
  /** The value that `snapshotRequests` had when the last requested snapshot began. */
  snapshotsServed?: number;
}

export interface ClusterRecord extends OwnerRecord<ClusterSpec, ClusterStatus> {
  /** Only a managed cluster has these. */
  managed?: ManagedState;
  founding?: Founding;
  /** The number of snapshots that have been requested so far. */
  snapshotRequests?: number;
}

/** Returns why the cluster accepts no new machine, or nothing if it accepts them. */
export function clusterRefusal(name: string, cluster: ClusterRecord | undefined): string | undefined {
  if (!cluster) return `There is no cluster ${name}.`;
  return cluster.deletion && `The cluster ${name} is being deleted, and takes no new machine.`;
}
