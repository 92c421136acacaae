import { Backoff, jittered } from '../model/backoff';
import { type Clock, systemClock, type Timer } from './clock';

export const LONGEST_PAUSE_MS = 5_000;
const AFTER_ERRORS = { firstMs: 1_000, longestMs: LONGEST_PAUSE_MS, factor: 1.5 };

/** Shares one read among all callers who are waiting for it, so that the load does not grow with their number. */
export class SharedPoll<Value> {
  private waiting: { resolve: (value: Value) => void; reject: (error: unknown) => void }[] = [];
  private pauseMs = Infinity;
  private leastPauseMs = 0;
  private readonly backoff = new Backoff(AFTER_ERRORS);
  private lastEnd = 0;
  private reading = false;
  private timer?: Timer;

  constructor(
    private readonly read: () => Promise<Value>,
    private readonly clock: Clock = systemClock,
    /** The least pause after a read with this result. */
    private readonly restAfter?: (value: Value) => number,
  ) {}

  /** Returns the result of a read that begins after this call, and at most about `pauseMs` after the previous read. */
  next(pauseMs: number): Promise<Value> {
    return new Promise((resolve, reject) => {
      this.waiting.push({ resolve, reject });
      if (pauseMs >= this.pauseMs) return;
      this.pauseMs = pauseMs;
      this.schedule();
    });
  }

  private schedule(): void {
    if (this.reading || this.waiting.length === 0) return;
    this.timer?.close();
    // The clock may have been set back.
    const restedMs = Math.max(0, this.clock.now() - this.lastEnd);
    const leftMs = Math.max(this.pauseMs, this.leastPauseMs) - restedMs;
    this.timer = this.clock.after(Math.max(0, leftMs), () => void this.poll()).unref();
  }

  private async poll(): Promise<void> {
    const served = this.waiting.splice(0);
    const began = this.clock.now();
    this.pauseMs = Infinity;
    this.reading = true;
    try {
      const value = await this.read();
      this.backoff.reset();
      // A slow server gets a pause that is as long as the read took.
      this.leastPauseMs = Math.min(
        LONGEST_PAUSE_MS,
        Math.max(this.clock.now() - began, this.restAfter?.(value) ?? 0),
      );
      for (const { resolve } of served) resolve(value);
    } catch (error) {
      this.leastPauseMs = jittered(this.backoff.next(), this.clock.chance.fraction());
      for (const { reject } of served) reject(error);
    }
    this.reading = false;
    this.lastEnd = this.clock.now();
    this.schedule();
  }
}

/**
 * Like a {@link SharedPoll} that never pauses. Each caller gets the result of a read that begins after its call, and all
 * who call during one read share the next.
 */
export function sharedRead<Value>(read: () => Promise<Value>): () => Promise<Value> {
  let current: Promise<Value> | undefined;
  let next: Promise<Value> | undefined;
  const begin = (): Promise<Value> => {
    next = undefined;
    return (current = read().finally(() => (current = undefined)));
  };
  return () => next ?? (current ? (next = current.then(begin, begin)) : begin());
}
