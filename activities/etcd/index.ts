import { withTimeout } from '../../io/timeout';
import { ownMember } from '../../kubernetes/identity';
import { type EtcdMember, whyCannotJoin } from '../../model/cluster/quorum';
import type { MachineRef } from '../../model/machine/ref';
import { done, inProgress, type PollOptions, type PollResult } from '../../model/machine/wait';
import type { Instance } from '../../providers/interface';
import { addressesOf, mayRun } from '../../providers/runtime/states';
import { BootWatch } from '../instances/boot-watch';
import { pollUntil } from '../runtime/poll';
import type { Services } from '../services';
import { isJoinUnfinished } from './cluster';
import { JoinWatch } from './join-watch';

export interface EtcdActivities {
  /** Takes the cluster's etcd lock for a join. Returns the IDs of the members that exist before the join. */
  waitForEtcdTurn(ref: MachineRef, poll: PollOptions): Promise<PollResult<string[]>>;
  /** Waits until the machine's member votes, and then releases the lock. Returns the member's ID. */
  waitForEtcdMember(ref: MachineRef, poll: PollOptions): Promise<PollResult<string>>;
  /** The result describes a leftover if the machine may have a member that Tenure could not see. */
  removeEtcdMember(ref: MachineRef, poll: PollOptions): Promise<PollResult<string | null>>;
}

const POLL_MS = 1_000;
const LOOK_UP_MS = 5_000;

export function etcdActivities(services: Services): EtcdActivities {
  const { etcds, clusters, providers } = services;
  const { clock } = services.store;
  const joins = new JoinWatch(services);

  /** Says whether the host may still add a member. If its provider cannot tell, it may. */
  async function hostOf(ref: MachineRef): Promise<{ mayJoin: boolean; instance?: Instance }> {
    if (!ref.instance || !isJoinUnfinished(ref)) return { mayJoin: false };
    try {
      const found = await withTimeout(providers.get(ref.provider).lookUp(ref), LOOK_UP_MS, clock);
      return typeof found === 'string'
        ? { mayJoin: found === 'unseen' }
        : { mayJoin: mayRun(found), instance: found };
    } catch {
      return { mayJoin: true };
    }
  }

  return {
    waitForEtcdTurn(ref, poll) {
      const { memberList, lock } = etcds.of(ref);
      // After a restore from a backup, the machine may have joined already.
      const others = async (pauseMs: number): Promise<EtcdMember[]> =>
        (await memberList.next(pauseMs)).filter(({ machine }) => machine !== ref.uid);
      const reasonToWait = async (members: EtcdMember[]): Promise<string | undefined> => {
        const waitReason = whyCannotJoin(members, ref.name);
        if (waitReason) await lock.release();
        return waitReason;
      };
      return pollUntil(
        poll,
        async () => {
          const early = (await reasonToWait(await others(POLL_MS))) ?? (await lock.acquire(ref));
          if (early) return inProgress(early);
          const members = await others(0);
          const late = await reasonToWait(members);
          return late ? inProgress(late) : done(members.map(({ id }) => id));
        },
        clock,
      );
    },

    waitForEtcdMember(ref, poll) {
      const { memberList, lock } = etcds.of(ref);
      const boot = new BootWatch(services, ref);
      return pollUntil(
        poll,
        async () => {
          // Before 1.33, kubeadm adds the member after the kubelet has registered, and can still fail at that.
          await boot.check();
          const member = ownMember(await memberList.next(POLL_MS / 2), ref);
          if (!member) {
            return inProgress(`The Node ${ref.name} is Ready, but its etcd member has not been added.`);
          }
          if (member.learner || !member.healthy) {
            return inProgress(`The Node ${ref.name} is Ready, but its etcd member does not vote yet.`);
          }
          await lock.release();
          return done(member.id);
        },
        clock,
      );
    },

    removeEtcdMember(ref, poll) {
      const etcd = etcds.of(ref);
      const mayBeUnseen = async (): Promise<boolean> =>
        Boolean(etcd.membership.incompleteBecause && !ref.etcd?.memberId && ref.addresses?.length) &&
        !(await clusters.of(ref).nodeOf(ref));
      let host: Awaited<ReturnType<typeof hostOf>> | undefined;
      let lookAgainAt = 0;
      return pollUntil<string | null>(
        poll,
        async () => {
          if (!host || clock.now() >= lookAgainAt) {
            [host, lookAgainAt] = [await hostOf(ref), clock.now() + LOOK_UP_MS];
          }
          const { instance, mayJoin } = host;
          // A create of an earlier release has recorded no address before the host got its keys.
          const known =
            ref.addresses?.length || !instance ? ref : { ...ref, addresses: addressesOf(instance, ref) };
          const joining = mayJoin && (await joins.check(known, instance));
          if (joining) return joining;
          const polled = await etcd.remove(known, POLL_MS, mayJoin);
          if (polled.kind === 'done' && !mayJoin) await etcd.membership.unblockJoins?.(ref.uid);
          if (polled.kind !== 'done' || !(await mayBeUnseen())) return polled;
          // The last attempt to list the members without a Node may be old, so make another.
          etcd.membership.retryAtOnce?.();
          const second = await etcd.remove(known, 0, mayJoin);
          const { incompleteBecause } = etcd.membership;
          return second.kind === 'done' && incompleteBecause
            ? done(
                `Any etcd member of ${ref.name} in cluster ${ref.clusterName}, since it never had a Node and ${incompleteBecause}`,
              )
            : second;
        },
        clock,
      );
    },
  };
}
