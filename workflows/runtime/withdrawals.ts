import { setHandler } from '@temporalio/workflow';
import { WITHDRAWN, withdrawRequest } from '../messages/definitions';

/** Every workflow that takes users' requests calls this. `store/updates.ts` says why. */
export function serveWithdrawals(): void {
  setHandler(withdrawRequest, () => WITHDRAWN);
}
