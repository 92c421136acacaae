import { condition, makeContinueAsNewFunc, setHandler, upsertMemo, workflowInfo } from '@temporalio/workflow';
import {
  addressConflict,
  type AddressRequest,
  type AddressState,
  answerTo,
  applyAddressRequest,
  changesNothing,
} from '../model/addresses/leases';
import { addressMemo } from './messages/address-memo';
import { addressRequest } from './messages/definitions';
import { rejection } from './messages/rejections';
import { withCancelHandler } from './runtime/cancellation';

/** `address-pools` holds every AddressPool and every lease. It takes one request at a time, and ends with the last pool. */
export async function addressPools(state: AddressState): Promise<void> {
  const apply = (request: AddressRequest): ReturnType<typeof answerTo> => {
    const before = answerTo(state, request);
    applyAddressRequest(state, request, new Date());
    const uid = request.action === 'put' || request.action === 'delete' ? undefined : request.uid;
    upsertMemo({ ...(uid && addressMemo(state, uid)), ...('by' in request && { pools: state.pools }) });
    return request.action === 'delete' ? before : answerTo(state, request);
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

  // A cancellation is ignored, because it would forget addresses that guests still have.
  await withCancelHandler(
    () => {},
    async () => {
      await condition(() => state.pools.length === 0 || workflowInfo().continueAsNewSuggested);
      if (state.pools.length > 0) {
        await makeContinueAsNewFunc<typeof addressPools>({ memo: addressMemo(state) })(state);
      }
    },
  );
}
