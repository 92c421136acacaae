import type { Clock, Timer } from '../../io/clock';
import { backoffMs } from '../../model/backoff';

const RETRIES = { firstMs: 500, longestMs: 60_000 };

/** `now` is for a change that a person waits for, `soon` for any other, and `check` does not cut a back-off short. */
export type Urgency = 'now' | 'soon' | 'check';

/** Works on a few keys at once, and never on one key twice at once. A key whose work is not done gets a back-off. */
export class WorkQueue {
  private readonly due = { now: new Set<string>(), soon: new Set<string>() };
  /** The keys that are being worked on, with how each has been asked for meanwhile. */
  private readonly running = new Map<string, Set<Urgency>>();
  private readonly retries = new Map<string, { attempts: number; timer: Timer }>();

  constructor(
    private readonly work: (key: string) => Promise<boolean>,
    private readonly atOnce: number,
    private readonly clock: Clock,
    private readonly signal: AbortSignal,
  ) {}

  add(key: string, urgency: Urgency): void {
    if (this.running.get(key)?.add(urgency)) return;
    if (urgency === 'check' && this.retries.has(key)) return;
    this.due[urgency === 'now' ? 'now' : 'soon'].add(key);
    this.advance();
  }

  private advance(): void {
    while (this.running.size < this.atOnce && !this.signal.aborted) {
      const [key] = this.due.now.size > 0 ? this.due.now : this.due.soon;
      if (key === undefined) return;
      const isFresh = this.due.now.delete(key);
      this.due.soon.delete(key);
      void this.run(key, isFresh);
    }
  }

  private async run(key: string, isFresh: boolean): Promise<void> {
    const [asked, earlier] = [new Set<Urgency>(), this.retries.get(key)];
    this.running.set(key, asked);
    earlier?.timer.close();
    const isDone = await this.work(key);
    this.running.delete(key);
    this.retries.delete(key);
    if (!isDone) {
      const attempts = earlier && !isFresh ? earlier.attempts + 1 : 0;
      const timer = this.clock.after(backoffMs(RETRIES, attempts), () => this.add(key, 'soon')).unref();
      this.retries.set(key, { attempts, timer });
    }
    for (const urgency of asked) this.add(key, urgency);
    this.advance();
  }
}
