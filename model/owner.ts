import type { ClusterSpec, ClusterStatus } from './cluster';
import type { Metadata } from './machine';
import type { Deletion } from './record';

export type OwnerKind = 'pool' | 'cluster';

/** A pool or a cluster as its workflow stores it. */
export interface OwnerRecord<Spec, Status> {
  metadata: Metadata;
  spec: Spec;
  status: Status;
  deletion?: Deletion;
  /** How many times it has been asked to delete. Each time resumes the teardowns that have failed. */
  deleteRequests?: number;
  servedRequests?: number;
}

export type ClusterRecord = OwnerRecord<ClusterSpec, ClusterStatus>;

/** Why the cluster takes no machine, if it takes none. */
export function clusterRefusal(name: string, cluster: ClusterRecord | undefined): string | undefined {
  if (!cluster) return `There is no cluster ${name}.`;
  return cluster.deletion && `The cluster ${name} is being deleted, and takes no new machine.`;
}
