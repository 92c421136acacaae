import { condition, setHandler } from '@temporalio/workflow';
import { releaseKeys } from '../messages/definitions';
import { withCancelHandler } from '../runtime/cancellation';

/** `keys/<cluster UID>` has a managed cluster's sealed keys in its memo, and stays open so that Temporal keeps them. */
export async function keys(): Promise<void> {
  let released = false;
  setHandler(releaseKeys, () => void (released = true));
  // A cancellation is ignored, because only the cluster's delete may remove its keys.
  await withCancelHandler(
    () => {},
    () => condition(() => released),
  );
}
