import type { RebootOrder } from '../../activities/pools/reboots';
import { onMemberUpdate } from '../../model/pool/changes';
import { proofAgainst } from '../../model/pool/evidence';
import type { Member, PoolState } from '../../model/pool/members';
import type { Plan } from '../../model/pool/plan';
import { healsBy } from '../../model/pool/remedies';
import { activity } from './activity';
import type { PoolPause } from './pause';
import type { PoolWindows } from './windows';

const AT_ONCE = 25;
const RETRY_MS = 10_000;

/** Asks a pool's machines to reboot, for their healing or in a rolling reboot. */
export class PoolReboots {
  /** Why the last request was not accepted, if the machine does not report that itself. */
  problem?: string;
  /** The machines that have refused, by UID, each with the time of its next try. */
  private readonly refused = new Map<string, number>();

  constructor(
    private readonly state: PoolState,
    private readonly windows: PoolWindows,
    private readonly pause: PoolPause,
  ) {}

  get retryTimes(): number[] {
    return [...this.refused.values()];
  }

  /** Returns the requests that are due now. */
  ordersFor({ ailing, rollingReboot, gate }: Plan): RebootOrder[] {
    const { state } = this;
    const orderFor = (member: Member, cause: RebootOrder['cause']): RebootOrder => ({
      name: member.name,
      uid: member.uid,
      cause,
      ...(cause === 'roll'
        ? {
            unlessSince: state.record.reboot!.since,
            reason: `Its pool is rebooted by ${state.record.reboot!.by}.`,
            inWindow: gate.bound.has(member) || undefined,
          }
        : {
            unlessSince: (member.healedAt ?? 0) + 1,
            reason: proofAgainst(state, member) ?? 'Its instance was stopped.',
            // The replacement would evict such pods too, and it cannot begin while the reboot waits for them.
            force: healsBy(state.record.spec, 'replace'),
          }),
    });
    const orders = [
      ...ailing.map((member) => orderFor(member, 'heal')),
      ...(rollingReboot?.next ?? []).map((member) => orderFor(member, 'roll')),
    ];
    if (orders.length === 0) this.problem = undefined;
    for (const [uid, retryAt] of this.refused) if (retryAt <= Date.now()) this.refused.delete(uid);
    return orders.filter(({ uid }) => !this.refused.has(uid)).slice(0, AT_ONCE);
  }

  async send(orders: RebootOrder[]): Promise<void> {
    const summary = `Reboot ${orders.map(({ name }) => name).join(', ')}`;
    const answers = await activity(summary).rebootMembers(orders, this.windows.scope);
    this.problem = undefined;
    for (const answer of answers) {
      if (answer.outcome === 'paused') this.pause.onRefused();
      else if (answer.outcome === 'closed') this.windows.expire();
      else if (answer.outcome === 'accepted') this.onAccepted(answer.member);
      else {
        this.refused.set(answer.uid, Date.now() + RETRY_MS);
        this.problem ??= answer.problem;
      }
    }
  }

  /** The answer counts only until the machine's own report of the reboot has come, which may be newer. */
  private onAccepted(member: Member): void {
    const known = this.state.members.find(({ uid }) => uid === member.uid);
    const isNews = (time: 'rebootedAt' | 'healedAt'): boolean => (known![time] ?? 0) < (member[time] ?? 0);
    if (known?.state === 'running' && (isNews('rebootedAt') || isNews('healedAt'))) {
      onMemberUpdate(this.state, member, Date.now());
    }
  }
}
