import type { Client } from '@temporalio/client';
import { SharedPoll } from '../io/shared-poll';
import {
  type AddressAnswer,
  addressConflict,
  type AddressRequest,
  type AddressState,
  answerTo,
  applyAddressRequest,
  noAddresses,
} from '../model/addresses/leases';
import { TenureError } from '../model/problem';
import { addressMemo, addressStateIn } from '../workflows/messages/address-memo';
import { addressRequest } from '../workflows/messages/definitions';
import { workflowId } from '../workflows/messages/names';
import { openRun, type ReusePolicy, startUnlessTaken } from './executions';
import { Updates } from './updates';

/** Reads and changes the address pools and their leases. */
export class AddressStore {
  /** One read serves every machine that waits for an address. */
  readonly poll = new SharedPoll(() => this.read());
  private readonly updates: Updates;

  constructor(private readonly client: Client) {
    this.updates = new Updates(client);
  }

  async read(): Promise<AddressState> {
    const run = await openRun(this.client, workflowId.addressPools, (memo, policy) =>
      this.start(addressStateIn(memo), policy),
    );
    return addressStateIn(run?.memo ?? {});
  }

  /** Throws a 409 if the request is refused. The answer is empty if there is no such pool. */
  async send(request: AddressRequest): Promise<AddressAnswer> {
    for (;;) {
      const answer = await this.updates.send(workflowId.addressPools, addressRequest, request);
      if (answer && 'rejected' in answer) throw new TenureError(409, answer.message);
      if (answer) return answer.result;
      if ((await this.read()).pools.length > 0) continue;
      if (request.action !== 'put') return {};
      const first = noAddresses();
      const conflict = addressConflict(first, request);
      if (conflict) throw new TenureError(409, conflict);
      applyAddressRequest(first, request, new Date());
      if (await this.start(first, 'ALLOW_DUPLICATE')) return answerTo(first, request);
    }
  }

  start(state: AddressState, workflowIdReusePolicy: ReusePolicy): Promise<boolean> {
    return startUnlessTaken(this.client, 'addressPools', {
      workflowId: workflowId.addressPools,
      workflowIdReusePolicy,
      args: [state],
      memo: addressMemo(state),
      staticSummary: 'Holds every address pool, and their leases',
    });
  }
}
