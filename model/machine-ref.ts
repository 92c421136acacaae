import type { Deletion } from './deletion';
import type { CreatedResources, MachineRecord } from './record';
import type { Role } from './roles';

/** The machine that an activity works on. */
export interface MachineRef extends CreatedResources {
  name: string;
  uid: string;
  provider: string;
  roles?: Role[];
  /** The name of its Cluster. */
  clusterName?: string;
  /** What its delete was told, by whom and why. A rollback has none. */
  deletion?: Deletion & { by?: string; reason?: string };
}

/** A record without the bulk of its spec and status. */
export function refOf({ metadata, spec, footprint, deletion, deletionReason }: MachineRecord): MachineRef {
  return {
    name: metadata.name,
    uid: metadata.uid,
    provider: spec.provider,
    roles: spec.roles,
    clusterName: spec.cluster,
    deletion: deletion && { ...deletion, by: metadata.deletedBy, reason: deletionReason },
    ...footprint,
  };
}
