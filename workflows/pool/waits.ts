import { follows, type PoolState } from '../../model/pool/members';
import { shortened } from '../../model/text';
import { activity } from './activity';

const PAUSE = { firstMs: 10_000, longestMs: 120_000 };

/** A saga tells nobody what it is waiting for. So a pool asks, with a back-off, about the machine that holds it up. */
export class WaitChecks {
  private subject?: { name: string; uid: string; state: string; at: number; pauseMs: number; cause?: string };

  constructor(private readonly state: PoolState) {}

  get dueAt(): number {
    return this.subject?.at ?? Infinity;
  }

  get cause(): string | undefined {
    return this.subject?.cause;
  }

  /** Picks the machine to ask about. The members are in the order in which they were made. */
  choose(): void {
    const { members, record } = this.state;
    const slowest =
      members.find(({ state }) => state === 'starting') ??
      members.find(({ state }) => state === 'leaving') ??
      members.find(({ upgrade }) => upgrade && !upgrade.failed) ??
      members.find(({ rebooting }) => rebooting && rebooting !== 'failed');
    if (!slowest || record.deletion || !follows(this.state, 5)) this.subject = undefined;
    else if (slowest.uid !== this.subject?.uid || slowest.state !== this.subject.state) {
      const { name, uid, state } = slowest;
      this.subject = { name, uid, state, at: Date.now() + PAUSE.firstMs, pauseMs: PAUSE.firstMs };
    }
  }

  async run(): Promise<void> {
    const subject = this.subject!;
    const { name, uid } = subject;
    const waitingFor = await activity(`Ask what ${name} is waiting for`).readWaitingFor(name, uid);
    subject.cause = waitingFor ? `${name}: ${shortened(waitingFor, 500)}` : undefined;
    subject.pauseMs = Math.min(PAUSE.longestMs, subject.pauseMs * 1.5);
    subject.at = Date.now() + subject.pauseMs;
  }
}
