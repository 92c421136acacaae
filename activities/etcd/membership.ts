import type { EtcdMember } from '../../model/quorum';

/** A distribution's way to see and change who is in etcd. */
export interface Membership {
  members(): Promise<EtcdMember[]>;
  /** Why the last list may lack members that have no Node, if it may. */
  readonly blindSpot?: string;
  /** Makes the next list try to cover those. */
  retryAtOnce?(): void;
  /** Asks for the removal of a machine's member. It is over when the member is no longer listed. */
  remove(member: EtcdMember, machineUid: string): Promise<void>;
}
