import { type EtcdMember, joinObstacle, ownMember } from '../../model/quorum';
import { done, type Sighting, underWay, type Vigil } from '../../model/sighting';
import type { Subject } from '../../model/subject';
import type { Services } from '..';
import { BootWatch } from '../boot-watch';
import { keepWatch } from '../vigil';

export interface EtcdActivities {
  /** Takes the cluster's turn for a join, and returns the IDs of the members so far. */
  waitForEtcdTurn(subject: Subject, vigil: Vigil): Promise<Sighting<string[]>>;
  /** Returns the new member's ID, and gives the turn up. */
  waitForEtcdMember(subject: Subject, vigil: Vigil): Promise<Sighting<string>>;
  /** Names a leftover if the machine may have a member that Tenure could not see. */
  removeEtcdMember(subject: Subject, vigil: Vigil): Promise<Sighting<string | null>>;
}

const POLL_MS = 1_000;

export function etcdActivities(services: Services): EtcdActivities {
  const { etcds, clusters } = services;
  return {
    waitForEtcdTurn(subject, vigil) {
      const { roster, turn } = etcds.of(subject);
      // After a restore from a backup, the machine may have joined already.
      const others = async (pauseMs: number): Promise<EtcdMember[]> =>
        (await roster.next(pauseMs)).filter(({ machine }) => machine !== subject.uid);
      const obstacleIn = async (members: EtcdMember[]): Promise<string | undefined> => {
        const obstacle = joinObstacle(members, subject.name);
        if (obstacle) await turn.release();
        return obstacle;
      };
      return keepWatch(vigil, async () => {
        const early = (await obstacleIn(await others(POLL_MS))) ?? (await turn.take(subject));
        if (early) return underWay(early);
        const members = await others(0);
        const late = await obstacleIn(members);
        return late ? underWay(late) : done(members.map(({ id }) => id));
      });
    },

    waitForEtcdMember(subject, vigil) {
      const { roster, turn } = etcds.of(subject);
      const boot = new BootWatch(services, subject);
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
      const etcd = etcds.of(subject);
      const mayBeUnseen = async (): Promise<boolean> =>
        Boolean(etcd.membership.blindSpot && !subject.etcd?.memberId && subject.addresses?.length) &&
        !(await clusters.of(subject).nodeOf(subject));
      return keepWatch<string | null>(vigil, async () => {
        const sighting = await etcd.remove(subject, POLL_MS);
        if (sighting.kind !== 'done' || !(await mayBeUnseen())) return sighting;
        // The last try may have been a while ago.
        etcd.membership.retryAtOnce?.();
        const second = await etcd.remove(subject, 0);
        const { blindSpot } = etcd.membership;
        return second.kind === 'done' && blindSpot
          ? done(
              `Any etcd member of ${subject.name} in cluster ${subject.clusterName}, since it never had a Node and ${blindSpot}`,
            )
          : second;
      });
    },
  };
}
