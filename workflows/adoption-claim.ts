/** `adoption/<key>/<number>` has a machine's claim on an instance in its memo. Its ID is the lock, so it does nothing. */
export function adoptionClaim(): Promise<void> {
  return Promise.resolve();
}
