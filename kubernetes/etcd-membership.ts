import type { EtcdMember } from '../model/quorum';

/** A distribution's way to see and change who is in etcd. */
export interface EtcdMembership {
  members(): Promise<EtcdMember[]>;
  /** Why the last list may lack members that have no Node, if it may. */
  readonly incompleteBecause?: string;
  /** Makes the next list try to cover those. */
  retryAtOnce?(): void;
  /** Asks for the removal of a machine's member. It is over when the member is no longer listed. */
  remove(member: EtcdMember, machineUid: string): Promise<void>;
}

/** The gateway leaves out whatever is empty or false, and writes 64-bit IDs as strings. */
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
