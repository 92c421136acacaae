// A simulated socket takes no stream, so the snapshot goes in one piece, as the keys do.
import { offerKeys } from '../../../kubernetes/managed/handover';
import type * as real from '../../../kubernetes/restore/delivery';
import { textOf } from './snapshot-folder';

export const deliver: typeof real.deliver = async (addresses, { keys, snapshot }, clock) =>
  !(await offerKeys(addresses, keys, clock)) &&
  offerKeys(addresses, { secret: snapshot.secret, payload: await textOf(snapshot.read()) }, clock);
