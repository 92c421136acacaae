import pLimit from 'p-limit';
import type { Clock } from '../../io/clock';
import { Backoff, jittered } from '../../model/backoff';
import { Throttled } from '../../model/errors';
import type { ProviderContext } from '../interface';
import { whenDequeued } from '../queued';

/** Returns what has to be asked again about the caller's work once its call has left the queue. That throws to drop the call. */
export type Recheck = () => (() => Promise<void>) | undefined;

/**
 * Allows at most `concurrency` calls at a time. Calls that create something have their own queue, and may use only
 * three quarters of the slots, so that creates never keep a delete or a list waiting.
 */
export function callLimit(
  concurrency: number,
  currentSignal: ProviderContext['signal'],
  clock: Clock,
  currentRecheck?: Recheck,
): ProviderContext['limited'] {
  const all = pLimit(concurrency);
  const creates = pLimit(Math.max(1, Math.floor(concurrency * 0.75)));
  const throttle = new Throttle(clock);
  return (kind, call) => {
    const recheck = currentRecheck?.();
    const passed = (): Promise<void> => throttle.passed().then(recheck);
    if (kind === 'other') return all(() => passed().then(() => throttle.watch(call)));
    // A queued call is dropped if its machine is deleted. A call that has begun runs to its end.
    return whenDequeued(
      (begin) => creates(() => all(() => passed().then(begin))),
      () => throttle.watch(call),
      currentSignal(),
    );
  };
}

/**
 * Pauses all calls when the platform throttles one. The pause grows while the throttling lasts, and shrinks afterwards.
 */
class Throttle {
  private readonly backoff = new Backoff({ firstMs: 500, longestMs: 20_000 });
  private until = 0;

  constructor(private readonly clock: Clock) {}

  async passed(): Promise<void> {
    while (this.clock.now() < this.until) await this.clock.sleep(this.until - this.clock.now());
  }

  async watch<Result>(call: () => Promise<Result>): Promise<Result> {
    try {
      const result = await call();
      this.backoff.decrease();
      return result;
    } catch (error) {
      // Calls that were throttled together count once.
      if (error instanceof Throttled && this.clock.now() >= this.until) {
        this.until = this.clock.now() + jittered(this.backoff.next(), this.clock.chance.fraction());
      }
      throw error;
    }
  }
}
