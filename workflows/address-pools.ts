import { condition, makeContinueAsNewFunc, setHandler, workflowInfo } from '@temporalio/workflow';
import {
  type AddressAnswer,
  addressConflict,
  type AddressRequest,
  answerTo,
  applyAddressRequest,
  changesNothing,
  poolNamed,
} from '../model/addresses/leases';
import { trackChanges } from '../model/audit/changes';
import type { AddressState } from '../model/stored/addresses';
import { addressMemo, addressStateIn, type StoredAddresses } from './messages/address-memo';
import { addressRequest, releaseLabels } from './messages/definitions';
import { rejection } from './messages/rejections';
import { holdUntil, withCancelHandler } from './runtime/cancellation';
import { upsertMemo } from './runtime/memo';
import { hasVersion } from './runtime/version';
import { serveWithdrawals } from './runtime/withdrawals';

/**
 * `address-pools` holds every AddressPool and every lease. It takes one request at a time, and ends with the last pool.
 * `released` keeps the order of the releases, which the stored form loses.
 */
export async function addressPools(
  input: StoredAddresses | AddressState,
  released?: string[],
): Promise<void> {
  // Before version 5, the input was the state itself, and the memo had a field for each part of the stored form.
  const isOld = 'leases' in input;
  const state = isOld ? (input as AddressState) : addressStateIn(input);
  state.released = released ?? state.released;

  const apply = (request: AddressRequest): AddressAnswer => {
    const before = answerTo(state, request);
    const pool = poolNamed(state, request.pool);
    const held = pool?.held?.id;
    const changed = pool && request.action === 'put' ? trackChanges(pool) : undefined;
    applyAddressRequest(state, request, new Date());
    upsertMemo(isOld ? addressMemo(state) : { state: addressMemo(state) });
    const unheld = held === poolNamed(state, request.pool)?.held?.id ? undefined : held;
    const answer = request.action === 'delete' ? before : answerTo(state, request);
    return { ...answer, ...(changed && { record: changed() }), unheld };
  };
  setHandler(addressRequest, apply, {
    validator(request: AddressRequest) {
      const conflict = addressConflict(state, request);
      if (conflict) throw rejection('Conflict', conflict);
      if (changesNothing(state, request)) {
        throw rejection(
          'Unchanged',
          'It is so already.',
          request.action === 'delete' ? {} : answerTo(state, request),
        );
      }
    },
  });
  serveWithdrawals();

  // A cancellation is ignored, because it would forget addresses that guests still have.
  await withCancelHandler(
    () => {},
    async () => {
      await condition(
        () => state.pools.length === 0 || workflowInfo().continueAsNewSuggested || (isOld && hasVersion(5)),
      );
      if (state.pools.length === 0) return;
      const stored = addressMemo(state);
      await makeContinueAsNewFunc<typeof addressPools>({ memo: { state: stored } })(stored, state.released);
    },
  );
}

/** `address-pools/<id>` has one address pool's labels and annotations in its memo, if they are large. */
export function addressPoolLabels(): Promise<void> {
  return holdUntil(releaseLabels);
}
