import type { Client } from '@temporalio/client';
import type { OwnerKind, OwnerRecord } from '../model/owner';
import type { OwnerChange } from '../model/owner-changes';
import { TenureError } from '../model/problem';
import { changeRequest, workflowId } from '../workflows/messages';
import {
  allVisible,
  answerTo,
  newestRuns,
  openOfType,
  openRun,
  type ReusePolicy,
  startUnlessTaken,
} from './executions';

/** The pools, or the clusters. */
export class OwnerStore<Owner extends OwnerRecord<unknown, unknown>> {
  constructor(
    private readonly client: Client,
    readonly kind: OwnerKind,
  ) {}

  /** Creates it, or gives an existing one this spec and these labels. */
  async put(record: Owner): Promise<Owner> {
    const { metadata, spec } = record;
    for (;;) {
      const changed = await this.change(metadata.name, { action: 'put', metadata, spec } as OwnerChange);
      if (changed) return changed;
      // Only a new pool is known to have no members. One that is revived has to look for them.
      if (await this.start({ record, members: [] }, 'ALLOW_DUPLICATE')) return record;
    }
  }

  /** Returns nothing if there is no such resource. */
  async change(name: string, change: OwnerChange): Promise<Owner | undefined> {
    const handle = this.client.workflow.getHandle(workflowId[this.kind](name));
    while (await this.read(name)) {
      const answer = await answerTo(handle.executeUpdate(changeRequest, { args: [change] }));
      if (!answer) continue;
      if ('result' in answer) return answer.result as Owner;
      if (answer.rejected === 'NotFound') break;
      throw new TenureError(409, answer.message);
    }
    return undefined;
  }

  async read(name: string): Promise<Owner | undefined> {
    const run = await openRun(this.client, workflowId[this.kind](name), (memo, policy) =>
      this.start({ record: ownerIn<Owner>(memo) }, policy),
    );
    return run && ownerIn<Owner>(run.memo!);
  }

  /** By name. Lags a moment behind {@link read}. */
  async list(): Promise<Owner[]> {
    const runs = await allVisible(this.client, openOfType(this.kind));
    return newestRuns(runs)
      .map(({ memo }) => ownerIn<Owner>(memo))
      .sort((one, other) => (one.metadata.name < other.metadata.name ? -1 : 1));
  }

  private start(
    input: { record: Owner; members?: [] },
    workflowIdReusePolicy: ReusePolicy,
  ): Promise<boolean> {
    const { name } = input.record.metadata;
    return startUnlessTaken(this.client, this.kind, {
      workflowId: workflowId[this.kind](name),
      workflowIdReusePolicy,
      args: [input],
      memo: { record: input.record },
      staticSummary: `The ${this.kind} ${name}. Cancel deletes it and its machines.`,
    });
  }
}

/** The status changes often and the rest seldom, so they are written apart. */
export function ownerIn<Owner extends OwnerRecord<unknown, unknown>>(memo: Record<string, unknown>): Owner {
  const record = memo.record as Owner;
  return { ...record, status: memo.status ?? record.status };
}
