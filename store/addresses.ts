import type { Client } from '@temporalio/client';
import type { Clock } from '../io/clock';
import { SharedPoll } from '../io/shared-poll';
import {
  type AddressAnswer,
  addressConflict,
  type AddressRequest,
  answerTo,
  applyAddressRequest,
  noAddresses,
} from '../model/addresses/leases';
import { TenureError } from '../model/problem';
import type { AddressState } from '../model/stored/addresses';
import { addressRequest } from '../workflows/messages/definitions';
import { workflowId } from '../workflows/messages/names';
import { AddressLabelStore } from './address-labels';
import type { AuditWriter } from './audit/writer';
import * as definitions from './stored/definitions';
import { StoredWorkflows } from './stored/workflows';
import { type Answer, Updates } from './updates';

/** Reads and changes the address pools and their leases. */
export class AddressStore {
  /** One read serves every machine that waits for an address. It leaves large labels out. */
  readonly poll: SharedPoll<AddressState>;
  readonly labels: AddressLabelStore;
  private latest?: { state: AddressState; at: number };
  private readonly updates: Updates;
  private readonly workflow: StoredWorkflows<AddressState, []>;

  constructor(
    client: Client,
    private readonly audit: AuditWriter,
    private readonly clock: Clock,
  ) {
    this.poll = new SharedPoll(async () => {
      const at = clock.monotonic();
      this.latest = { state: await this.readStored(), at };
      return this.latest.state;
    }, clock);
    this.updates = new Updates(client, clock);
    this.workflow = new StoredWorkflows(client, definitions.addressPools, clock);
    this.labels = new AddressLabelStore(client, clock);
  }

  async read(): Promise<AddressState> {
    const state = await this.readStored();
    return { ...state, pools: await Promise.all(state.pools.map((pool) => this.labels.putBack(pool))) };
  }

  /** The result of a {@link poll} that began less than `maxAgeMs` ago. It polls only if there has been none. */
  async recent(maxAgeMs: number): Promise<AddressState> {
    const { latest } = this;
    return latest && this.clock.monotonic() - latest.at < maxAgeMs ? latest.state : this.poll.next(0);
  }

  /** Throws a 409 if the request is refused. The answer is empty if there is no such pool. */
  async send(asked: AddressRequest): Promise<AddressAnswer> {
    const request = asked.action === 'put' ? await this.labels.takeOut(asked) : asked;
    const offered = request.action === 'put' ? request.held?.id : undefined;
    const { record, leased, unheld } = await this.deliver(request).catch(async (error: unknown) => {
      // After any other error, the request may still have been carried out.
      if (offered && error instanceof TenureError) await this.labels.release(offered);
      throw error;
    });
    if (record && request.action === 'put' && record.metadata.uid === request.metadata.uid) {
      this.audit.created('addresspool', record);
    } else if (record && 'by' in request) await this.audit.changed('addresspool', record);
    if (unheld) await this.labels.release(unheld);
    if (offered && offered !== record?.held?.id) await this.labels.release(offered);
    return { record: record && (await this.labels.putBack(record)), leased };
  }

  /** Starts the workflow with the address pools of an export. */
  async start(state: AddressState): Promise<boolean> {
    if ((await this.readStored()).pools.length > 0) return false;
    const pools = await Promise.all(state.pools.map((pool) => this.labels.takeOut(pool)));
    return this.workflow.start([], { ...state, pools });
  }

  private async readStored(): Promise<AddressState> {
    return (await this.workflow.read()) ?? noAddresses();
  }

  private async update(request: AddressRequest): Promise<Answer<AddressAnswer> | undefined> {
    if (!('by' in request)) return this.updates.send(workflowId.addressPools, addressRequest, request);
    const open = await this.workflow.open(workflowId.addressPools);
    return open && this.updates.sendOnce(open.run, addressRequest, request);
  }

  private async deliver(request: AddressRequest): Promise<AddressAnswer> {
    for (;;) {
      const answer = await this.update(request);
      if (answer && 'rejected' in answer) throw new TenureError(409, answer.message);
      if (answer) return answer.result;
      if ((await this.readStored()).pools.length > 0) continue;
      if (request.action !== 'put') return {};
      const first = noAddresses();
      const conflict = addressConflict(first, request);
      if (conflict) throw new TenureError(409, conflict);
      applyAddressRequest(first, request, new Date(this.clock.now()));
      if (await this.workflow.start([], first)) return answerTo(first, request);
    }
  }
}
