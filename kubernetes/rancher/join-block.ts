// An RKE2 or k3s server tries to join for ever, with a token that cannot be revoked, and the leader promotes it without
// anyone's consent. But it has to begin as a learner, and etcd takes only one of those. So a learner that no host stands
// behind keeps it out. That one has no vote, and can never catch up to get one.
import { hostsOf, type ListedMember } from '../etcd-membership';
import type { EtcdAccess } from '../managed/etcd-snapshot';
import { callMembers } from './member-calls';

/** The leader removes a learner that has made no progress for five minutes, so a block is renewed well before that. */
const RENEWED_AFTER_MS = 2 * 60_000;

/** Its address says whose it is, and since when. No name in this domain resolves. */
const peerUrlOf = (uid: string, now: number): string =>
  `https://${uid}.${Math.round(now)}.tenure.invalid:2380`;

export function blockIn(member: ListedMember): { uid: string; since: number } | undefined {
  const [, uid, since] = /^([^.]+)\.(\d+)\.tenure\.invalid$/.exec(hostsOf(member)[0] ?? '') ?? [];
  return uid && member.isLearner ? { uid, since: Number(since) } : undefined;
}

/** Once it has returned, the etcd member on `host` stays the only voter for three minutes at least. */
export async function blockJoins(host: string, access: EtcdAccess, uid: string, now: number): Promise<void> {
  let members = await callMembers(host, access, 'MemberList', {});
  const own = members.find((member) => blockIn(member)?.uid === uid);
  if (!own || Math.abs(now - blockIn(own)!.since) > RENEWED_AFTER_MS) {
    if (own) await callMembers(host, access, 'MemberRemove', { ID: own.ID });
    members = await callMembers(host, access, 'MemberAdd', {
      peerURLs: [peerUrlOf(uid, now)],
      isLearner: true,
    });
  }
  // With `max-learners`, etcd can take more than one.
  if (members.length !== 2) throw new Error('a member has just been added');
}

export async function unblockJoins(host: string, access: EtcdAccess, uid: string): Promise<void> {
  for (const member of await callMembers(host, access, 'MemberList', {})) {
    if (blockIn(member)?.uid === uid) await callMembers(host, access, 'MemberRemove', { ID: member.ID });
  }
}
