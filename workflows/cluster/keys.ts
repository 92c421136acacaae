import { releaseKeys } from '../messages/definitions';
import { holdUntil } from '../runtime/cancellation';

/** `keys/<cluster UID>` has a managed cluster's sealed keys in its memo. Only the cluster's delete may remove them. */
export function keys(): Promise<void> {
  return holdUntil(releaseKeys);
}
