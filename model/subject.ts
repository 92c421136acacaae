import type { Footprint, MachineRecord } from './record';
import type { Role } from './roles';

/** The machine that an activity works on. */
export interface Subject extends Footprint {
  name: string;
  uid: string;
  provider: string;
  roles?: Role[];
}

/** A record without the bulk of its spec and status. */
export function subjectOf({ metadata, spec, footprint }: MachineRecord): Subject {
  return { name: metadata.name, uid: metadata.uid, provider: spec.provider, roles: spec.roles, ...footprint };
}
