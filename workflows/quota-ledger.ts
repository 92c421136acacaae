/** `quota/<number>` has the reservations against quotas in its memo. Its ID is the lock, so it does nothing. */
export function quotaLedger(): Promise<void> {
  return Promise.resolve();
}
