import { setMaxListeners } from 'node:events';
import { isDeepStrictEqual } from 'node:util';
import type { Client } from '@temporalio/client';
import { SharedPoll } from '../io/shared-poll';
import { changeKeysBetween, type MachineFilter, matches } from '../model/filter';
import type { MachineRecord } from '../model/record';
import { RESET_MEMO, workflowId } from '../workflows/messages/names';
import { machinesIn } from '../workflows/messages/payloads';
import { SEARCH_ATTRIBUTES } from '../workflows/messages/search-attributes';
import { eachVisible, openOfType } from './visibility';

/** A change can reach the visibility store late, or carry another clock's time. So reads overlap, and now and then by more. */
const OVERLAP_MS = 5_000;
const WIDE = { overlapMs: 120_000, everyMs: 30_000 };
const WHOLE_EVERY_MS = 600_000;
const DEADLINE_MS = 120_000;

/** A copy of every machine's record, without its sagas' progress. Keeping it fresh costs as much as has changed. */
export class Fleet {
  private byWorkflow = new Map<string, MachineRecord[]>();
  private readonly readAt = { last: 0, wide: 0, whole: 0 };
  private readonly poll = new SharedPoll(() => {
    // Its own deadline, because callers share it.
    const signal = AbortSignal.timeout(DEADLINE_MS);
    setMaxListeners(0, signal);
    return this.client.withAbortSignal(signal, () => this.refresh());
  });

  constructor(private readonly client: Client) {}

  /** As of a read that begins after this call. A record that has not changed is the same object: do not modify it. */
  async machines(filter: MachineFilter = {}): Promise<MachineRecord[]> {
    await this.poll.next(0);
    return [...this.byWorkflow.values()].flat().filter((record) => matches(filter, record));
  }

  /** Whether lists show this machine yet. */
  async has({ name, uid }: { name: string; uid: string }): Promise<boolean> {
    await this.poll.next(0);
    const ids = [`machine/${name}`, workflowId.machine(name)];
    return ids.some((id) => this.byWorkflow.get(id)?.some(({ metadata }) => metadata.uid === uid));
  }

  private async refresh(): Promise<void> {
    const { readAt } = this;
    const now = Date.now();
    if (now - readAt.whole > WHOLE_EVERY_MS) {
      this.byWorkflow = await this.read(openOfType('machine'));
      readAt.last = readAt.wide = readAt.whole = now;
      return;
    }
    const wide = now - readAt.wide > WIDE.everyMs;
    const keys = wide
      ? changeKeysBetween(readAt.wide - WIDE.overlapMs, now + WIDE.overlapMs)
      : changeKeysBetween(readAt.last - OVERLAP_MS, now + OVERLAP_MS);
    const query = `WorkflowType = 'machine' AND ${SEARCH_ATTRIBUTES.keys.name} IN (${keys.map((key) => `'${key}'`).join(', ')})`;
    for (const [id, records] of await this.read(query)) {
      if (records.length > 0) this.byWorkflow.set(id, records);
      else this.byWorkflow.delete(id);
    }
    readAt.last = now;
    if (wide) readAt.wide = now;
  }

  /** The memo of each workflow's newest run, which comes first. One that has ended holds no machines. */
  private async read(query: string): Promise<Map<string, MachineRecord[]>> {
    const found = new Map<string, MachineRecord[]>();
    for await (const { workflowId: id, memo } of eachVisible(this.client, query)) {
      if (found.has(id) || memo[RESET_MEMO]) continue;
      const known = this.byWorkflow.get(id);
      const machines = machinesIn(memo);
      found.set(id, isDeepStrictEqual(known, machines) ? known! : machines);
    }
    return found;
  }
}
