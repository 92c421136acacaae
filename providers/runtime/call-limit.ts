import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { Backoff, jittered } from '../../model/backoff';
import { Throttled } from '../../model/errors';
import type { ProviderContext } from '../interface';

/**
 * At most `concurrency` calls at a time. Calls that make something queue apart and may fill only three
 * quarters of the places, so that no number of creates keeps a delete or a list waiting.
 */
export function callLimit(
  concurrency: number,
  currentSignal: ProviderContext['signal'],
): ProviderContext['limited'] {
  const all = pLimit(concurrency);
  const creates = pLimit(Math.max(1, Math.floor(concurrency * 0.75)));
  const throttle = new Throttle();
  return (kind, call) => {
    if (kind === 'other') return all(() => throttle.passed().then(() => throttle.watch(call)));
    // A call whose machine was deleted while it queued leaves the queue. One that has begun is seen through.
    const signal = currentSignal();
    return new Promise((resolve, reject) => {
      const leave = (): void => reject(signal?.reason as Error);
      if (signal?.aborted) return leave();
      signal?.addEventListener('abort', leave);
      const begin = async (): Promise<void> => {
        await throttle.passed();
        signal?.removeEventListener('abort', leave);
        if (!signal?.aborted) resolve(await throttle.watch(call));
      };
      creates(() => all(begin)).catch(reject);
    });
  };
}

/** Pauses all calls when the platform throttles one: ever longer while it does, and shorter again once it stops. */
class Throttle {
  private readonly backoff = new Backoff({ firstMs: 500, longestMs: 20_000 });
  private until = 0;

  async passed(): Promise<void> {
    while (Date.now() < this.until) await sleep(this.until - Date.now());
  }

  async watch<Result>(call: () => Promise<Result>): Promise<Result> {
    try {
      const result = await call();
      this.backoff.decrease();
      return result;
    } catch (error) {
      // Calls that were throttled together count once.
      if (error instanceof Throttled && Date.now() >= this.until) {
        this.until = Date.now() + jittered(this.backoff.next());
      }
      throw error;
    }
  }
}
