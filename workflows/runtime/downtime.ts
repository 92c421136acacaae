import { hasVersion } from './version';

/** A timer that is handled this late fired while Temporal or every worker was down. */
const LATE_MS = 5_000;
/** Enough for a worker to start, and to look once more. */
const LEAST_EXTENSION_MS = 15_000;
const SPANS_KEPT = 100;

/** The times at which no worker was working for a saga. They do not count against its timeouts. */
export class Downtime {
  private readonly spans: { from: number; to: number }[] = [];
  /** When the last two workflow tasks that started an activity ran. */
  private calledAt = [Date.now(), Date.now()];

  noteCall(): void {
    if (this.calledAt[1] !== Date.now()) this.calledAt = [this.calledAt[1]!, Date.now()];
  }

  /** Notes that nobody has worked from that time until now. */
  noteSince(from = this.calledAt[1]!): void {
    this.spans.push({ from: Math.max(from, this.spans.at(-1)?.to ?? 0), to: Date.now() });
    this.spans.splice(0, this.spans.length - SPANS_KEPT);
  }

  /** How much longer a timeout that has just run out must go on, to make up for downtime. Zero if it has expired. */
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
