// The memo of `address-pools`. Its lists are split over many fields, so that a lease adds little to the history.
import type { AddressPoolRecord, AddressState, Lease } from '../../model/addresses/leases';

interface Part {
  leases: Lease[];
  released: string[];
}

/** The field for a machine's lease. A UID's first digits are random. */
const fieldOf = (uid: string): string => `leases-${parseInt(uid.slice(0, 2), 16) % 64}`;

/** Returns all the fields of the memo, or only those that hold something about this machine. */
export function addressMemo(
  { pools, cursors, leases, released }: AddressState,
  uid?: string,
): Record<string, unknown> {
  const uids = uid ? [uid] : [...leases.map((lease) => lease.uid), ...released];
  const parts = [...new Set(uids.map(fieldOf))].map((field): [string, Part] => [
    field,
    {
      leases: leases.filter((lease) => fieldOf(lease.uid) === field),
      released: released.filter((each) => fieldOf(each) === field),
    },
  ]);
  return { ...(!uid && { pools }), cursors, ...Object.fromEntries(parts) };
}

export function addressStateIn(memo: Record<string, unknown>): AddressState {
  const parts = Object.entries(memo).flatMap(([field, part]) =>
    field.startsWith('leases-') ? [part as Part] : [],
  );
  return {
    // Temporal drops a memo's field when it is set to an empty list.
    pools: (memo.pools ?? []) as AddressPoolRecord[],
    cursors: (memo.cursors ?? {}) as AddressState['cursors'],
    leases: parts.flatMap(({ leases }) => leases),
    released: parts.flatMap(({ released }) => released),
  };
}
