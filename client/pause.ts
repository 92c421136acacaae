/** A replacement for `setTimeout` from Node's `timers/promises`, for code that also runs in a browser. */
export function pause(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    const end = (): void => {
      clearTimeout(timer);
      signal?.removeEventListener('abort', end);
      if (!signal?.aborted) return resolve();
      const error = new Error('The operation was aborted', { cause: signal.reason });
      reject(Object.assign(error, { name: 'AbortError', code: 'ABORT_ERR' }));
    };
    const timer = setTimeout(end, signal?.aborted ? 0 : ms);
    signal?.addEventListener('abort', end);
  });
}

/** The polling interval grows as a wait gets older. */
export const pollMs = (began: number): number => Math.min(1_000, Math.max(250, (Date.now() - began) / 8));
