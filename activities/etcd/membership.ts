import type { EtcdMember } from '../../model/quorum';

/** A distribution's way to see and change who is in etcd. */
export interface Membership {
  members(): Promise<EtcdMember[]>;
  /** Asks for a member's removal. It is over when the member is no longer listed. */
  remove(member: EtcdMember): Promise<void>;
}
