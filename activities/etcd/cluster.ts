import { type EtcdMember, isVital, labelOf, ownMember, removalObstacle } from '../../model/quorum';
import { done, heldBy, type Sighting, troubled, underWay } from '../../model/sighting';
import type { Subject } from '../../model/subject';
import { SharedPoll } from '../../store/shared-poll';
import type { Dependencies } from '..';
import { sentenceOf } from '../runtime';
import { MembershipByAnnotation } from './by-annotation';
import { MembershipByApi } from './by-api';
import type { Membership } from './membership';
import { EtcdTurn } from './turn';

type Needs = Pick<Dependencies, 'clusters' | 'secrets' | 'store'>;

/** One cluster's etcd, shared by all its machines in a process. */
export class EtcdCluster {
  readonly membership: Membership;
  readonly roster: SharedPoll<EtcdMember[]>;
  readonly turn: EtcdTurn;

  constructor({ clusters, secrets, store }: Needs, subject: Pick<Subject, 'cluster'>) {
    const { spec } = subject.cluster!;
    const access = clusters.of(subject);
    this.membership =
      spec.distribution === 'kubeadm'
        ? new MembershipByApi(access, secrets, spec.etcd!)
        : new MembershipByAnnotation(access, secrets, spec);
    this.roster = new SharedPoll(() => access.apiFor(subject).then(() => this.membership.members()));
    this.turn = new EtcdTurn(access, store);
  }

  async memberOf(subject: Subject): Promise<EtcdMember | undefined> {
    return ownMember(await this.roster.next(0), subject);
  }

  /**
   * One look at the removal of the machine's member, which asks for it if quorum allows. The turn is taken only when the
   * change looks possible, and given up when it is not. A machine that waited with the turn in hand would shut out the
   * one whose removal it waits for.
   */
  async remove(subject: Subject, pauseMs: number): Promise<Sighting> {
    const members = await this.roster.next(pauseMs);
    const member = await this.removable(members, subject);
    if ('kind' in member) return member;
    const sighting = await this.tryRemoval(subject).catch((error: unknown) => troubled(sentenceOf(error)));
    // Not even `abandon` may go on to destroy a host that quorum is known to need.
    return sighting.kind !== 'done' && isVital(members, member) ? heldBy(sighting.waitingFor) : sighting;
  }

  /** The member, if it may be removed now. */
  private async removable(members: EtcdMember[], subject: Subject): Promise<EtcdMember | Sighting> {
    const member = ownMember(members, subject);
    const obstacle = member && !member.leaving ? removalObstacle(members, member) : undefined;
    if (member && !obstacle) return member;
    await this.turn.release();
    return obstacle ? heldBy(obstacle) : done(null);
  }

  private async tryRemoval(subject: Subject): Promise<Sighting> {
    const rival = await this.turn.take(subject);
    if (rival) return heldBy(rival);
    const member = await this.removable(await this.roster.next(0), subject);
    if ('kind' in member) return member;
    await this.membership.remove(member, subject.uid);
    return underWay(`Waiting for the etcd member ${labelOf(member)} to be removed.`);
  }
}

export class EtcdClusters {
  private readonly byCluster = new Map<string, EtcdCluster>();

  constructor(private readonly needs: Needs) {}

  of(subject: Pick<Subject, 'cluster'>): EtcdCluster {
    const key = JSON.stringify(subject.cluster);
    if (!this.byCluster.has(key)) this.byCluster.set(key, new EtcdCluster(this.needs, subject));
    return this.byCluster.get(key)!;
  }
}
