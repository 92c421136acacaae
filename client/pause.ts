/** Node's `timers/promises`, for code that runs in a browser too. */
export async function pause(ms: number, signal?: AbortSignal): Promise<void> {
  await new Promise((resolve) => setTimeout(resolve, ms));
  if (signal?.aborted) {
    throw Object.assign(new Error('The operation was aborted', { cause: signal.reason }), {
      name: 'AbortError',
      code: 'ABORT_ERR',
    });
  }
}

/** A wait that has lasted long can do with fewer looks. */
export const pollMs = (began: number): number => Math.min(1_000, Math.max(250, (Date.now() - began) / 8));
