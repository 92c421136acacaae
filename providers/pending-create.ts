/** Implements `pendingCreate` for a platform where only time can tell whether a create has had an effect. */
export function pendingWithin(lagMs: number, since: number): string | undefined {
  return Date.now() < since + lagMs ? 'a new instance takes a while to show' : undefined;
}
