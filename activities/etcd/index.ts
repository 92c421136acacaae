import {
  type EtcdMember,
  isVital,
  joinObstacle,
  labelOf,
  ownMember,
  removalObstacle,
} from '../../model/quorum';
import { done, heldBy, type Sighting, troubled, underWay, type Vigil } from '../../model/sighting';
import type { Subject } from '../../model/subject';
import { SharedPoll } from '../../store/shared-poll';
import type { Dependencies } from '..';
import { BootWatch } from '../boot-watch';
import { sentenceOf } from '../runtime';
import { keepWatch } from '../vigil';
import { MembershipByAnnotation } from './by-annotation';
import { MembershipByApi } from './by-api';
import type { Membership } from './membership';
import { EtcdTurn } from './turn';

export interface EtcdActivities {
  /** Takes the cluster's turn for a join, and returns the IDs of the members so far. */
  waitForEtcdTurn(subject: Subject, vigil: Vigil): Promise<Sighting<string[]>>;
  /** Returns the new member's ID, and gives the turn up. */
  waitForEtcdMember(subject: Subject, vigil: Vigil): Promise<Sighting<string>>;
  removeEtcdMember(subject: Subject, vigil: Vigil): Promise<Sighting>;
}

interface Etcd {
  membership: Membership;
  roster: SharedPoll<EtcdMember[]>;
  turn: EtcdTurn;
}

const POLL_MS = 1_000;

export function etcdActivities(dependencies: Dependencies): EtcdActivities {
  const { clusters, secrets, store } = dependencies;
  const byCluster = new Map<string, Etcd>();

  function etcdOf(subject: Subject): Etcd {
    const key = JSON.stringify(subject.cluster);
    if (!byCluster.has(key)) {
      const { distribution, etcd } = subject.cluster!.spec;
      const access = clusters.of(subject);
      const membership =
        distribution === 'kubeadm'
          ? new MembershipByApi(access, secrets, etcd!)
          : new MembershipByAnnotation(access, distribution);
      const roster = new SharedPoll(() => access.apiFor(subject).then(() => membership.members()));
      byCluster.set(key, { membership, roster, turn: new EtcdTurn(access, store) });
    }
    return byCluster.get(key)!;
  }

  // A turn is taken only when the change looks possible, and given up when it is not. A machine that waited
  // with the turn in hand would shut out the one whose removal it waits for.
  return {
    waitForEtcdTurn(subject, vigil) {
      const { roster, turn } = etcdOf(subject);
      const obstacleIn = async (members: EtcdMember[]): Promise<string | undefined> => {
        const obstacle = joinObstacle(members, subject.name);
        if (obstacle) await turn.release();
        return obstacle;
      };
      return keepWatch(vigil, async () => {
        const early = (await obstacleIn(await roster.next(POLL_MS))) ?? (await turn.take(subject));
        if (early) return underWay(early);
        const members = await roster.next(0);
        const late = await obstacleIn(members);
        return late ? underWay(late) : done(members.map(({ id }) => id));
      });
    },

    waitForEtcdMember(subject, vigil) {
      const { roster, turn } = etcdOf(subject);
      const boot = new BootWatch(dependencies, subject);
      return keepWatch(vigil, async () => {
        // kubeadm adds the member after the kubelet has registered, and can still fail at that.
        await boot.check();
        const member = ownMember(await roster.next(POLL_MS / 2), subject);
        if (!member) {
          return underWay(`The Node ${subject.name} is Ready, but its etcd member has not been added.`);
        }
        if (member.learner || !member.healthy) {
          return underWay(`The Node ${subject.name} is Ready, but its etcd member does not vote yet.`);
        }
        await turn.release();
        return done(member.id);
      });
    },

    removeEtcdMember(subject, vigil) {
      const { membership, roster, turn } = etcdOf(subject);
      /** The member, if it may be removed now. */
      const judge = async (members: EtcdMember[]): Promise<EtcdMember | Sighting> => {
        const member = ownMember(members, subject);
        const obstacle = member && !member.leaving ? removalObstacle(members, member) : undefined;
        if (member && !obstacle) return member;
        await turn.release();
        return obstacle ? heldBy(obstacle) : done(null);
      };
      const tryRemoval = async (): Promise<Sighting> => {
        const rival = await turn.take(subject);
        if (rival) return heldBy(rival);
        const member = await judge(await roster.next(0));
        if ('kind' in member) return member;
        await membership.remove(member);
        return underWay(`Waiting for the etcd member ${labelOf(member)} to be removed.`);
      };
      return keepWatch(vigil, async () => {
        const members = await roster.next(POLL_MS);
        const member = await judge(members);
        if ('kind' in member) return member;
        const sighting = await tryRemoval().catch((error: unknown) => troubled(sentenceOf(error)));
        // Not even `abandon` may go on to destroy a host that quorum is known to need.
        return sighting.kind !== 'done' && isVital(members, member) ? heldBy(sighting.waitingFor) : sighting;
      });
    },
  };
}
