import type { Lookup } from '../../providers/runtime/configured-provider';

/**
 * Says why a provider's empty list cannot be believed, given the direct lookups of its Running machines. While it
 * cannot, a lookup that finds nothing does not count either.
 */
export function whyEmptyListIsSuspect(
  lookups: (Lookup | undefined)[],
  unreadableRecords: number,
): string | undefined {
  const existing = lookups.filter((found) => typeof found === 'object' && found.state !== 'gone').length;
  if (existing > 0) return `It lists no instances, although ${existing} exist.`;
  // A platform is more likely to have lost its database than to have had every machine deleted and purged at once.
  const missing = lookups.filter((found) => typeof found === 'string').length;
  if (missing === 1 && unreadableRecords > 0) {
    return 'It lists no instances, and has no trace of one that was running. A machine whose record cannot be read may be another.';
  }
  return missing > 1 ? `It lists no instances, and has no trace of ${missing} that were running.` : undefined;
}
