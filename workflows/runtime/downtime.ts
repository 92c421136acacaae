import { hasVersion } from './version';

/** A timer that is handled this late must have fired while Temporal or every Temporal worker was down. */
const LATE_MS = 5_000;
/** This is enough for a Temporal worker to start and to poll once more. */
const LEAST_EXTENSION_MS = 15_000;
const SPANS_KEPT = 100;

/** Records the periods in which no Temporal worker was running a saga. They do not count against its timeouts. */
export class Downtime {
  private readonly spans: { from: number; to: number }[] = [];
  /** When the last two workflow tasks that started an activity ran. */
  private calledAt = [Date.now(), Date.now()];

  noteCall(): void {
    if (this.calledAt[1] !== Date.now()) this.calledAt = [this.calledAt[1]!, Date.now()];
  }

  /** Records that no Temporal worker was running from that time until now. */
  noteSince(from = this.calledAt[1]!): void {
    this.spans.push({ from: Math.max(from, this.spans.at(-1)?.to ?? 0), to: Date.now() });
    this.spans.splice(0, this.spans.length - SPANS_KEPT);
  }

  /**
   * Returns how much longer a timeout that has just run out must continue, to make up for downtime. Returns zero if it
   * has really expired.
   */
  extensionOf(startedAt: number, endedAt: number): number {
    if (Date.now() - endedAt > LATE_MS) {
      this.noteSince(this.calledAt.findLast((time) => time < endedAt) ?? startedAt);
    }
    const lostMs = this.spans.reduce(
      (sum, { from, to }) => sum + Math.max(0, Math.min(to, endedAt) - Math.max(from, startedAt)),
      0,
    );
    return lostMs > 0 && hasVersion(2)
      ? Math.min(endedAt - startedAt, Math.max(lostMs, LEAST_EXTENSION_MS))
      : 0;
  }
}
