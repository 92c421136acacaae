import type { EtcdMember } from '../model/cluster/quorum';
import type { MachineIdentity } from './identity';

/** How a distribution lists and removes the members of etcd. */
export interface EtcdMembership {
  members(): Promise<EtcdMember[]>;
  /** Set if the last list may lack members that have no Node. It says why. */
  readonly incompleteBecause?: string;
  /** Makes the next list try again to find the members that have no Node. */
  retryAtOnce?(): void;
  /** For a distribution whose etcd can outlive its API servers: whether the machine has the last of those. */
  hasLastApiServer?(machine: MachineIdentity): Promise<boolean>;
  /**
   * For a distribution whose hosts never give up their join: keeps every host out of an etcd that has one member, for
   * some minutes. It throws unless that is certain.
   */
  blockJoins?(machineUid: string): Promise<void>;
  /** Ends this machine's block, if the last list has shown one. */
  unblockJoins?(machineUid: string): Promise<void>;
  /**
   * After a restore to this revision: gives the first member, at one of these hosts, the address at which others will
   * reach it. It fails the machine if its etcd has not started from the restored files.
   */
  setPeerAddress?(hosts: string[], revision: number): Promise<void>;
  /** Asks for the removal of a machine's member. It is over when the member is no longer listed. */
  remove(member: EtcdMember, machineUid: string): Promise<void>;
}

/**
 * A member as etcd's JSON gateway lists it. The gateway leaves out empty and false fields, and writes 64-bit IDs as
 * strings.
 */
export interface ListedMember {
  ID: string;
  name?: string;
  isLearner?: boolean;
  peerURLs?: string[];
  clientURLs?: string[];
}

export function hostsOf({ peerURLs = [] }: Pick<ListedMember, 'peerURLs'>): string[] {
  return peerURLs.map((url) => new URL(url).hostname.replace(/^\[|\]$/g, ''));
}
