// A simulated socket takes no stream, so the snapshot goes in one piece, as the keys do.
import { offerKeys } from '../../../kubernetes/managed/handover';
import type * as real from '../../../kubernetes/restore/delivery';
import { textOf } from './snapshot-folder';

export const offerSnapshot: typeof real.offerSnapshot = async (addresses, secret, database, clock) =>
  offerKeys(addresses, { secret, payload: await textOf(database) }, clock);
