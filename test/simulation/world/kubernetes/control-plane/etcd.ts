// The members of one etcd, and the rules by which they change, after `etcdserver/server.go` with its strict checks on.
import { kernel } from '../../../kernel';
import type { Host } from '../../host';

const majorityOf = (voters: number) => Math.floor(voters / 2) + 1;

export class Member {
  readonly id = String(kernel.random.between(1e14, 1e15));
  isLearner = true;
  /** Until then, etcd lists it without a name. */
  hasStarted = false;
  /** Its process does not run, although its host may. */
  isStopped = false;
  /** It has started from a snapshot, and is not yet listed with an address at which another member could reach it. */
  lacksPeerAddress = false;
  /** Its data is gone for good. */
  isLost = false;
  /** The machine that its host was last tagged for, if any. */
  uid?: string;

  constructor(
    readonly name: string,
    readonly host: Host,
    readonly address = host.addresses[0]!,
  ) {
    this.uid = host.tags?.uid;
  }

  get isUp() {
    return this.hasStarted && !this.isStopped && !this.isLost && this.host.isReachable;
  }

  toString() {
    return `etcd member ${this.name}`;
  }
}

export class Etcd {
  members: Member[] = [];
  private elected?: Member;

  get voters() {
    return this.members.filter(({ isLearner }) => !isLearner);
  }

  get hasQuorum() {
    return this.hasQuorumWithout();
  }

  /** Whether a majority of the voters is up, if these members are counted as down. */
  hasQuorumWithout(isDown: (member: Member) => boolean = () => false) {
    const { voters } = this;
    return voters.filter((voter) => voter.isUp && !isDown(voter)).length >= majorityOf(voters.length);
  }

  get canRegainQuorum() {
    const { voters } = this;
    return voters.filter(({ isLost }) => !isLost).length >= majorityOf(voters.length);
  }

  get leader() {
    const { voters, elected } = this;
    if (!elected?.isUp || !voters.includes(elected)) this.elected = voters.find(({ isUp }) => isUp);
    return this.elected;
  }

  set leader(member) {
    this.elected = member;
  }

  whyCannotAdd({ address }: Member) {
    if (!this.voters.every(({ isUp, lacksPeerAddress }) => isUp && !lacksPeerAddress)) {
      return 'etcdserver: unhealthy cluster';
    }
    if (this.members.some((member) => member.address === address)) {
      return 'etcdserver: Peer URLs already exists';
    }
    const hasLearner = this.members.some(({ isLearner }) => isLearner);
    return hasLearner ? 'etcdserver: too many learner members in cluster' : undefined;
  }

  whyCannotRemove(member: Member) {
    if (!this.hasQuorum) return 'etcdserver: request timed out';
    if (member.isLearner) return undefined;
    const others = this.voters.filter((voter) => voter !== member);
    if (others.length === 0) return 'etcdserver: re-configuration failed due to not enough started members';
    const survives = !member.isUp || others.filter(({ isUp }) => isUp).length >= majorityOf(others.length);
    return survives ? undefined : 'etcdserver: unhealthy cluster';
  }

  remove(member: Member) {
    this.members = this.members.filter((each) => each !== member);
  }
}
