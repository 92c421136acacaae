import { setTimeout as sleep } from 'node:timers/promises';

/** Tries until the attempt stops throwing, and fails with its last error. */
export async function eventually<T>(attempt: () => T | Promise<T>, timeoutMs = 60_000): Promise<T> {
  const deadline = Date.now() + timeoutMs;
  for (let pause = 20; ; pause = Math.min(500, pause * 1.5)) {
    try {
      return await attempt();
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await sleep(pause);
    }
  }
}

/** Waits until the condition gives something truthy, and returns that. */
export function until<T>(condition: () => T | Promise<T>, timeoutMs?: number) {
  return eventually(async () => {
    const value = await condition();
    if (!value) throw new Error(`Still not true: ${condition}`);
    return value as NonNullable<Exclude<T, false>>;
  }, timeoutMs);
}

export function gate() {
  let open!: () => void;
  const opened = new Promise<void>((resolve) => (open = resolve));
  return { open, opened };
}
