import type { ClusterSpec } from '../cluster/schema';
import type { CreatedResources, Deletion, MachineRecord } from '../stored/machine';
import type { Tenant } from '../stored/providers';
import { isKept } from './record';
import type { Role } from './roles';

/** The machine that an activity works on. */
export interface MachineRef extends CreatedResources {
  name: string;
  uid: string;
  provider: string;
  roles?: Role[];
  /** In a managed cluster: the version of Kubernetes that it must run. */
  version?: string;
  /** The name of its Cluster. */
  clusterName?: string;
  /** The options of its delete, who asked for it, and why. It is undefined during a rollback. */
  deletion?: Deletion & { by?: string; reason?: string };
  /** Set if its instance must not be destroyed. */
  keep?: boolean;
  inMaintenance?: boolean;
  /** The pool that it belongs to. */
  owner?: MachineRecord['owner'];
  /** Set if a rollout is deleting it. */
  isRolled?: boolean;
  /** Set if the activity may go on to the calls of the following steps. It has what those need. */
  sharing?: { nodeLabels: Record<string, string>; timeoutAt?: number };
  /** Set if the saga's memo is behind. Only the store reads it, from the history. */
  status?: MachineRecord['status'];
}

export function tenantOf({ clusterName, cluster }: MachineRef): Tenant {
  const spec: ClusterSpec | undefined = cluster?.spec;
  // A takeover keeps the hosts that are reserved for the cluster. A machine that has no copy of its Cluster must not pass
  // for one without a cluster.
  const id = spec?.takeover?.id ?? cluster?.id ?? '';
  return { cluster: clusterName ? { name: clusterName, id } : undefined };
}

/** Returns the small part of a record that activities need. */
export function refOf(record: MachineRecord): MachineRef {
  const { metadata, spec, status, footprint, deletion, deletionReason } = record;
  return {
    name: metadata.name,
    uid: metadata.uid,
    provider: spec.provider,
    roles: spec.roles,
    version: status.version,
    clusterName: spec.cluster,
    deletion: deletion && { ...deletion, by: metadata.deletedBy, reason: deletionReason },
    keep: isKept(record) || undefined,
    inMaintenance: status.maintenance && true,
    owner: record.owner,
    isRolled: record.deletionCause === 'roll' || undefined,
    ...footprint,
  };
}
