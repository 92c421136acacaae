import type { InstanceState } from '../../model/phases';
import type { Instance, ProviderState } from '../interface';

/** The API and the stored records have older words for two of the providers' states. */
export function apiStateOf(state: ProviderState): InstanceState {
  if (state === 'neverStarted') return 'held';
  return state === 'leftoverDisk' ? 'remnant' : state;
}

/** Whether the instance has never run or can never run again, so that nothing can depend on it. */
export const isInert = ({ state }: Instance): boolean => state === 'neverStarted' || state === 'leftoverDisk';
