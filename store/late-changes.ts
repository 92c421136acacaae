// Temporal can list a change long after it was made, and a query finds it only by the time at which it was made. To look
// far back means to read again all that has changed since. So how far a read looks back depends on what that costs.
import { CHANGE_SLOT_MS } from '../model/machine/filter';

const FURTHEST_MS = 600_000;
/** A user's list reads at most so many records again that it knows already, beyond those of the last seconds. */
const REREAD = 50;
/**
 * A change that was missing for longer than `lateMs` shows that the visibility store has a backlog. That is worked off
 * roughly in order, and is followed until nothing has come of it for a while.
 */
const BACKLOG = { lateMs: 3_000, disorderMs: 10_000, followedForMs: 30_000 };

export class LateChanges {
  /** When each workflow was last changed, if that is recent. */
  private readonly changedAt = new Map<string, number>();
  private oldestLate = Infinity;
  private backlog?: { since: number; until: number };

  /** `missingAt` is given if the change is news, and is the time of the last read, which lacked it. */
  note(workflowId: string, changedAt: number, now: number, missingAt?: number): void {
    if (changedAt < now - FURTHEST_MS) this.changedAt.delete(workflowId);
    else this.changedAt.set(workflowId, changedAt);
    if (missingAt !== undefined && missingAt - changedAt > CHANGE_SLOT_MS + BACKLOG.lateMs) {
      this.oldestLate = Math.min(this.oldestLate, Math.max(changedAt, now - FURTHEST_MS));
    }
  }

  forget(now: number): void {
    for (const [id, time] of this.changedAt) if (time < now - FURTHEST_MS) this.changedAt.delete(id);
  }

  /** The earliest time since which only a few changes are known. While Temporal lists nothing new, it stays the same. */
  quietSince(now: number): number {
    const times = [...this.changedAt.values()].sort((one, other) => other - one);
    return Math.max(now - FURTHEST_MS, (times[REREAD] ?? 0) + CHANGE_SLOT_MS);
  }

  /** The time of the changes that the visibility store has got to, if it has a backlog. */
  backlogSince(now: number): number | undefined {
    if (this.oldestLate < Infinity) {
      this.backlog = { since: this.oldestLate - BACKLOG.disorderMs, until: now + BACKLOG.followedForMs };
      this.oldestLate = Infinity;
    }
    return this.backlog && now < this.backlog.until ? this.backlog.since : undefined;
  }
}
