import { isDeepStrictEqual } from 'node:util';
import { status as Status } from '@grpc/grpc-js';
import type { Client } from '@temporalio/client';
import type { Clock } from '../io/clock';
import { expiringMap } from '../io/expiring-map';
import { SharedPoll } from '../io/shared-poll';
import { changeKeysBetween, changeTimeIn, type MachineFilter, matches } from '../model/machine/filter';
import type { UnreadableMachine } from '../model/machine/unreadable';
import { TenureError } from '../model/problem';
import type { MachineRecord } from '../model/stored/machine';
import { RESET_MEMO, workflowId } from '../workflows/messages/names';
import { SEARCH_ATTRIBUTES } from '../workflows/messages/search-attributes';
import { wasMadeByReset } from './executions';
import { grpcCodeOf } from './grpc';
import { LateChanges } from './late-changes';
import { readMachines, unreadableIn, type UnreadableRun } from './unreadable';
import {
  allVisible,
  eachVisible,
  type ListedRun,
  LOOP_PAUSE_MS,
  openOfType,
  PAGE_SIZE,
  READER_PAUSE_MS,
  visiblePage,
  withOwnDeadline,
} from './visibility';

/**
 * A change can reach the visibility store late, or carry the time of another clock. Reads therefore overlap, and every
 * so often one overlaps by much more. `late-changes.ts` says when else they look further back.
 */
const OVERLAP_MS = 5_000;
const WIDE = { overlapMs: 120_000, everyMs: 30_000 };
const WHOLE_EVERY_MS = 600_000;
/** A machine is in a crowd if this many others have just asked. A single one may have come and gone already. */
const CROWD = 2;

/** A read that may be long. Each refresh takes it one page further, so that no caller waits for all of it. */
interface Sweep {
  query: string;
  kind: 'whole' | 'wide' | 'backlog';
  beganAt: number;
  token: string;
  /** The workflows that have been read since it began, by it or by a refresh. */
  seen: Set<string>;
}

export interface SortedMachine {
  /** It never changes, and a newer machine has a greater one. */
  key: string;
  record: MachineRecord;
}

/** The machines that pass a filter, and those that cannot be read and may pass it. */
export interface PartOfFleet {
  readable: MachineRecord[];
  unreadable: UnreadableMachine[];
}

export interface FleetView {
  /** A machine that is not among these may still exist. */
  readable: MachineRecord[];
  isEmpty: boolean;
  /** It throws if a machine that cannot be read may pass the filter. */
  machines(filter: MachineFilter): MachineRecord[];
  /** For work on each machine by itself, which draws no conclusion from one that is missing. */
  partly(filter: MachineFilter): PartOfFleet;
}

/**
 * A cache of every machine's record, without its sagas' progress. A refresh reads only the records that have changed.
 */
export class Fleet {
  private readonly byWorkflow = new Map<string, MachineRecord[]>();
  /** The workflows whose memos cannot be read. */
  private readonly unreadable = new Map<string, UnreadableRun>();
  private readonly late = new LateChanges();
  /** Set if a user waits for the next refresh. */
  private hasReader = false;
  private sorted?: SortedMachine[];
  /** When the last read of each kind began. */
  private readonly readAt = { last: 0, wide: 0, whole: 0 };
  private sweep?: Sweep;
  /** The machines that have last asked whether lists show them. */
  private lastAsked: { uid: string; at: number }[] = [];
  private readonly poll: SharedPoll<void>;
  /** Whether a reset has made a run that has ended, by its ID. */
  private readonly resets = expiringMap<boolean>(WHOLE_EVERY_MS, () => this.clock.monotonic());

  constructor(
    private readonly client: Client,
    private readonly clock: Clock,
  ) {
    this.poll = new SharedPoll(() => withOwnDeadline(this.client, () => this.refresh(), clock), clock);
  }

  /** It is false if the next refresh has to read every record. */
  get isWarm(): boolean {
    return this.clock.now() - this.readAt.last <= WHOLE_EVERY_MS;
  }

  /** Asks for a refresh that nobody waits for. */
  warm(): void {
    this.poll.next(LOOP_PAUSE_MS).catch(() => {});
  }

  /**
   * Every machine that can be read, newest first, as of a read that began less than `maxAgeMs` before this call. Whoever
   * passes them on must also pass on those that cannot be read. A read for a user looks further back for late changes.
   */
  async newestFirst(
    maxAgeMs: number,
    { isForUser = true } = {},
  ): Promise<{ sorted: readonly SortedMachine[]; unreadable: UnreadableRun[] }> {
    const age = this.clock.now() - this.readAt.last;
    if (age < 0 || age >= maxAgeMs) {
      this.hasReader ||= isForUser;
      await this.poll.next(READER_PAUSE_MS);
    }
    this.sorted ??= [...this.byWorkflow.values()]
      .flat()
      .map((record) => ({
        key: `${Date.parse(record.metadata.creationTimestamp)}-${record.metadata.uid}`,
        record,
      }))
      .sort((one, other) => (one.key < other.key ? 1 : -1));
    return { sorted: this.sorted, unreadable: [...this.unreadable.values()] };
  }

  /**
   * Returns the machines as of a read that begins after this call. Unchanged records are shared between calls, so do
   * not modify them. It throws if a machine that cannot be read may pass the filter.
   */
  async machines(filter: MachineFilter = {}): Promise<MachineRecord[]> {
    return (await this.view()).machines(filter);
  }

  /** One read for several filters, so that a machine that cannot be read fails only those that it may pass. */
  async view(pauseMs = 0): Promise<FleetView> {
    await this.poll.next(pauseMs);
    const [readable, unreadable] = [[...this.byWorkflow.values()].flat(), [...this.unreadable.values()]];
    return {
      readable,
      isEmpty: readable.length + unreadable.length === 0,
      machines(filter) {
        const [lacking] = unreadableIn(unreadable, filter);
        if (lacking) throw new TenureError(503, lacking.message);
        return readable.filter((record) => matches(filter, record));
      },
      partly: (filter) => ({
        readable: readable.filter((record) => matches(filter, record)),
        unreadable: unreadableIn(unreadable, filter),
      }),
    };
  }

  /** Like {@link machines}, for a saga or a loop, which can wait a moment so that many share one read. */
  async machinesSoon(filter: MachineFilter): Promise<MachineRecord[]> {
    return (await this.view(LOOP_PAUSE_MS)).machines(filter);
  }

  /** Whether lists show this machine yet. Machines that ask in a crowd share a read, and one that comes alone waits for none. */
  async has({ name, uid }: { name: string; uid: string }): Promise<boolean> {
    const ids = [`machine/${name}`, workflowId.machine(name)];
    const isListed = (): boolean =>
      ids.some((id) => this.byWorkflow.get(id)?.some(({ metadata }) => metadata.uid === uid));
    if (isListed()) return true;
    const now = this.clock.now();
    const others = this.lastAsked.filter((each) => each.uid !== uid && now - each.at <= LOOP_PAUSE_MS);
    this.lastAsked = [...this.lastAsked, { uid, at: now }].slice(-CROWD);
    await this.poll.next(others.length < CROWD ? 0 : LOOP_PAUSE_MS);
    return isListed();
  }

  private async refresh(): Promise<void> {
    const { readAt } = this;
    const now = this.clock.now();
    const since = Math.min(readAt.last - OVERLAP_MS, this.hasReader ? this.late.quietSince(now) : now);
    this.hasReader = false;
    try {
      if (this.isWarm) {
        await this.readChanges(since, now);
      } else {
        this.sweep = undefined;
        const seen = await this.take(eachVisible(this.client, openOfType('machine')));
        this.keepOnly(seen);
        readAt.wide = readAt.whole = now;
      }
    } catch (error) {
      // A server that comes back may list changes very late, or may have been restored from a backup.
      if (grpcCodeOf(error) === Status.UNAVAILABLE) [readAt.whole, this.sweep] = [0, undefined];
      throw error;
    }
    readAt.last = now;
  }

  /**
   * A sweep's page is read first. A machine that changes leaves the sweep's range of times, and the page may then have
   * only an earlier run of its name, which has no machines. The later read of the changes has that machine, and wins.
   */
  private async readChanges(since: number, now: number): Promise<void> {
    const sweep = (this.sweep ??= this.dueSweep(now));
    const page = sweep && (await visiblePage(this.client, sweep.query, PAGE_SIZE, sweep.token));
    const changed = await this.take(eachVisible(this.client, changedBetween(since, now + OVERLAP_MS)));
    if (!sweep || !page) return;
    for (const id of changed) sweep.seen.add(id);
    await this.take(page.runs, sweep.seen);
    sweep.token = page.nextPageToken;
    if (sweep.token) return this.warm();
    this.sweep = undefined;
    if (sweep.kind === 'backlog') return;
    this.late.forget(now);
    await this.forgetResetRuns(this.readAt.wide - WIDE.overlapMs);
    this.readAt.wide = sweep.beganAt;
    if (sweep.kind === 'wide') return;
    this.readAt.whole = sweep.beganAt;
    this.keepOnly(sweep.seen);
  }

  private dueSweep(now: number): Sweep | undefined {
    const { whole, wide } = this.readAt;
    const start = { beganAt: now, token: '', seen: new Set<string>() };
    if (now - whole > WHOLE_EVERY_MS) return { ...start, kind: 'whole', query: openOfType('machine') };
    if (now - wide > WIDE.everyMs) {
      return { ...start, kind: 'wide', query: changedBetween(wide - WIDE.overlapMs, now + WIDE.overlapMs) };
    }
    const since = this.late.backlogSince(now);
    return since === undefined
      ? undefined
      : { ...start, kind: 'backlog', query: changedBetween(since, now - OVERLAP_MS) };
  }

  /**
   * While a run that a reset has made is open, it is listed like any other, with the machines of the past. Its end is no
   * change to them, so no other read would take them out again.
   */
  private async forgetResetRuns(since: number): Promise<void> {
    const query = `WorkflowType = 'machine' AND ExecutionStatus IN ('Terminated', 'Failed') AND CloseTime > '${new Date(since).toISOString()}'`;
    for (const run of await allVisible(this.client, query)) {
      const { workflowId: id } = run;
      if (!(this.byWorkflow.has(id) || this.unreadable.has(id)) || !(await this.isFromReset(run))) continue;
      const found = await this.take(
        eachVisible(this.client, `WorkflowId = '${id}' AND ExecutionStatus != 'ContinuedAsNew'`),
      );
      if (!found.has(id)) this.put(id, []);
    }
  }

  private async isFromReset({ workflowId: id, runId, closedAt, memo }: ListedRun): Promise<boolean> {
    if (memo[RESET_MEMO]) return true;
    if (!closedAt || isDeepStrictEqual(memo.machines ?? [], [])) return false;
    const isReset = this.resets.get(runId) ?? (await wasMadeByReset(this.client, id, runId));
    this.resets.set(runId, isReset);
    return isReset;
  }

  /**
   * Takes the memo of each workflow's newest run, which a list returns first. A run that has ended holds no machines.
   * Returns the workflows' IDs.
   */
  private async take(
    runs: AsyncIterable<ListedRun> | ListedRun[],
    seen = new Set<string>(),
  ): Promise<Set<string>> {
    for await (const run of runs) {
      if (seen.has(run.workflowId) || (await this.isFromReset(run))) continue;
      // Most have been read before, and to compare costs less than to check.
      const isKnown = isDeepStrictEqual(this.byWorkflow.get(run.workflowId) ?? [], run.memo.machines ?? []);
      if (!isKnown || this.unreadable.has(run.workflowId)) this.read(run);
      const missingAt =
        !isKnown && this.isWarm && !this.unreadable.has(run.workflowId) ? this.readAt.last : undefined;
      this.late.note(run.workflowId, changeTimeIn(run.keywords()), this.clock.now(), missingAt);
      seen.add(run.workflowId);
    }
    return seen;
  }

  private read(run: ListedRun): void {
    const found = readMachines(run);
    this.put(run.workflowId, Array.isArray(found) ? found : []);
    if (!Array.isArray(found)) this.unreadable.set(run.workflowId, found);
  }

  private keepOnly(ids: Set<string>): void {
    for (const id of [...this.byWorkflow.keys(), ...this.unreadable.keys()]) {
      if (!ids.has(id)) this.put(id, []);
    }
  }

  private put(id: string, records: MachineRecord[]): void {
    if (records.length > 0) this.byWorkflow.set(id, records);
    else this.byWorkflow.delete(id);
    this.unreadable.delete(id);
    this.sorted = undefined;
  }
}

function changedBetween(from: number, to: number): string {
  const keys = changeKeysBetween(from, to).map((key) => `'${key}'`);
  return `WorkflowType = 'machine' AND ${SEARCH_ATTRIBUTES.keys.name} IN (${keys.join(', ')})`;
}
