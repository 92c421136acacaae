import pLimit from 'p-limit';
import { attemptSignal } from '../runtime';
import type { ProviderContext } from './provider';

/**
 * At most `concurrency` calls at a time. Calls that make something queue apart and may fill only three
 * quarters of the places, so that no number of creates keeps a delete or a list waiting.
 */
export function callLimit(concurrency: number): ProviderContext['limited'] {
  const all = pLimit(concurrency);
  const making = pLimit(Math.max(1, Math.floor(concurrency * 0.75)));
  return (purpose, call) => {
    if (purpose === 'other') return all(call);
    // A call whose machine was deleted while it queued leaves the queue. One that has begun is seen through.
    const signal = attemptSignal();
    return new Promise((resolve, reject) => {
      const leave = (): void => reject(signal?.reason as Error);
      if (signal?.aborted) return leave();
      signal?.addEventListener('abort', leave);
      const begin = async (): Promise<void> => {
        signal?.removeEventListener('abort', leave);
        if (!signal?.aborted) resolve(await call());
      };
      making(() => all(begin)).catch(reject);
    });
  };
}
