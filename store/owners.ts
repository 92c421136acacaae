import type { Client } from '@temporalio/client';
import type { SignalDefinition } from '@temporalio/common';
import type { Clock } from '../io/clock';
import { SharedPoll } from '../io/shared-poll';
import type { OwnerChange } from '../model/kinds/owner-changes';
import { madeAgain, NO_UID } from '../model/manifests/assumptions';
import type { Member } from '../model/pool/members';
import { TenureError } from '../model/problem';
import type { OwnerRecord } from '../model/stored/owners';
import { changeRequest } from '../workflows/messages/definitions';
import type { AuditWriter } from './audit/writer';
import type { Stored } from './stored/definition';
import { kindIn } from './stored/plain';
import { StoredWorkflows } from './stored/workflows';
import { Updates } from './updates';
import { LOOP_PAUSE_MS, withOwnDeadline } from './visibility';

/** Reads and changes the pools, the clusters, or the resources of one plain kind. */
export class OwnerStore<Owner extends OwnerRecord<unknown, unknown>> {
  protected readonly updates: Updates;
  protected readonly workflows: StoredWorkflows<Owner, [name: string]>;
  private readonly poll: Pick<SharedPoll<Owner[]>, 'next'>;

  constructor(
    private readonly client: Client,
    definition: Stored<Owner, [name: string]>,
    private readonly audit: AuditWriter,
    private readonly clock: Clock,
    readonly kind = definition.type,
  ) {
    this.poll = new SharedPoll(() => withOwnDeadline(this.client, () => this.list(), clock), clock);
    this.updates = new Updates(client, clock);
    this.workflows = new StoredWorkflows(client, definition, clock);
  }

  /** Creates it, or gives an existing one this spec, these labels and these annotations. With an `ownerUid`, it creates none. */
  async put(
    record: Owner,
    options: { resourceVersion?: string; keepReplicas?: boolean; ownerUid?: string } = {},
  ): Promise<Owner> {
    const { metadata, spec } = record;
    for (;;) {
      const changed = await this.change(metadata.name, {
        action: 'put',
        metadata,
        spec,
        by: metadata.createdBy,
        ...options,
      } as OwnerChange);
      if (changed) return changed;
      if ((options.ownerUid ?? NO_UID) !== NO_UID) {
        throw new TenureError(409, madeAgain(`${this.kind} ${metadata.name}`));
      }
      // Only a new pool is known to have no members. A restarted one has to look for them.
      if (!(await this.start(record, []))) continue;
      this.audit.created(this.kind, record);
      return record;
    }
  }

  /** Returns nothing if there is no such resource. */
  async change(name: string, change: OwnerChange): Promise<Owner | undefined> {
    for (;;) {
      const open = await this.workflows.open(await this.workflows.idOf(name));
      if (!open) return undefined;
      const answer = await this.updates.sendOnce(open.run, changeRequest, change);
      if (!answer) continue;
      if ('result' in answer) {
        await this.audit.changed(this.kind, answer.result as Owner);
        return answer.result as Owner;
      }
      if (answer.rejected === 'NotFound') return undefined;
      throw new TenureError(409, answer.message);
    }
  }

  read(name: string): Promise<Owner | undefined> {
    return this.workflows.read(name);
  }

  /** Like {@link read}, and also finds one that has been deleted, for as long as Temporal retains it. */
  async readLatest(name: string): Promise<Owner | undefined> {
    return (await this.workflows.latest(name))?.state;
  }

  async signal<Args extends unknown[]>(
    name: string,
    signal: SignalDefinition<Args>,
    ...args: Args
  ): Promise<void> {
    await this.workflows.signal([name], signal, ...args);
  }

  /** Lists them by name. It lags a moment behind {@link read}. */
  async list(): Promise<Owner[]> {
    const own = [...(await this.workflows.list())].filter(([id]) => kindIn(id) === this.kind);
    return own
      .map(([, record]) => record)
      .sort((one, other) => (one.metadata.name < other.metadata.name ? -1 : 1));
  }

  /** Like {@link list}, for a loop, which can wait a moment so that all share one read. Do not modify the records. */
  listSoon(): Promise<Owner[]> {
    return this.poll.next(LOOP_PAUSE_MS);
  }

  /** A pool that is not given its members looks for them. */
  start(record: Owner, members?: Member[]): Promise<boolean> {
    return this.workflows.start([record.metadata.name], record, { args: [{ record, members }] });
  }
}
