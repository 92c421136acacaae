import { condition, proxyLocalActivities } from '@temporalio/workflow';
import type { Activities } from '../../activities';
import type { Member, PoolState } from '../../model/pool/members';
import { hasVersion } from '../runtime/version';

/** While no more machines than this are starting or leaving, the pool acts on each report at once. */
const FEW = 8;

/**
 * Temporal keeps back at most 100 events, and fails the task at the next. So the more machines may report, the shorter
 * the task is kept open. It cannot take 100 signals for one workflow within the shorter time.
 */
const GATHER = { usualMs: 500, crowd: 80, inCrowdMs: 100 };

const { gatherReports } = proxyLocalActivities<Activities>({
  summary: "Gather the machines' reports",
  startToCloseTimeout: '5s',
  retry: { maximumAttempts: 1 },
});

/**
 * Lets a busy pool hear from its machines in batches. Each signal would get a workflow task, a plan and a write of the
 * status, and a timer cannot prevent that task. But Temporal keeps signals back while a task is open, and delivers them
 * together in the next. So a task that has brought nothing but reports is kept open for a moment, by a local activity.
 */
export class ReportBatches {
  private hasReports = false;
  private isUrgent = false;
  /** Set if a machine has reported that was neither starting nor leaving. The same may then happen to all. */
  private hasSurprise = false;

  constructor(
    private readonly state: PoolState,
    private readonly onBatch: () => void,
  ) {}

  /** Call it before the pool takes the report in. */
  expectMore({ uid }: Member): void {
    this.hasSurprise ||= this.state.members.some((known) => known.uid === uid && !isUnderWay(known));
  }

  onReport(): void {
    if (this.isBusy && hasVersion(8)) this.hasReports = true;
    else this.onBatch();
  }

  /** Call it when the current task answers a request or takes a step, neither of which counts until the task ends. */
  hurry(): void {
    this.isUrgent = true;
  }

  /** Never returns. A task in which the run `mayEnd` is not kept open, because a signal during it would make it fail. */
  async run(mayEnd: () => boolean): Promise<void> {
    for (;;) {
      // A condition is looked at only when the task's signals, requests and results have all been handled.
      await condition(() => this.hasReports || this.isUrgent);
      if (!this.isUrgent && this.isBusy && !mayEnd()) await gatherReports(this.gatherMs).catch(() => {});
      if (this.hasReports) this.onBatch();
      this.hasReports = this.isUrgent = this.hasSurprise = false;
    }
  }

  private get isBusy(): boolean {
    return this.state.members.filter(isUnderWay).length > FEW;
  }

  private get gatherMs(): number {
    const { members } = this.state;
    const mayReport = this.hasSurprise ? members : members.filter(isUnderWay);
    return mayReport.length > GATHER.crowd ? GATHER.inCrowdMs : GATHER.usualMs;
  }
}

const isUnderWay = ({ state }: Member): boolean => state === 'starting' || state === 'leaving';
