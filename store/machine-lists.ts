import type { Client } from '@temporalio/client';
import type { Clock } from '../io/clock';
import { SharedPoll } from '../io/shared-poll';
import { shortHash } from '../model/hash';
import { keysFor, keysOf, type MachineFilter, matches } from '../model/machine/filter';
import { mergeSagas } from '../model/machine/record';
import type { UnreadableMachine } from '../model/machine/unreadable';
import { TenureError } from '../model/problem';
import type { CurrentMachine, MachineRecord } from '../model/stored/machine';
import { SEARCH_ATTRIBUTES } from '../workflows/messages/search-attributes';
import type { Fleet } from './fleet';
import type { MachineStore } from './machines';
import { sagas } from './stored/definitions';
import { readMachines, tryRead, unreadableIn, type UnreadableRun } from './unreadable';
import {
  allVisible,
  type ListedRun,
  newestRuns,
  openOfType,
  PAGE_SIZE,
  READER_PAUSE_MS,
  visiblePage,
  withOwnDeadline,
} from './visibility';

export interface MachinePage {
  records: MachineRecord[];
  /** The machines that may belong in the list, and cannot be read. Several pages can name the same one. */
  unreadable: UnreadableMachine[];
  /** Empty on the last page. */
  continue: string;
}

interface Position {
  /** The last machine of the previous page. */
  after: string;
  token: string;
}

/**
 * The visibility store is always read in pages of this size, so that a position does not depend on the request's limit.
 */
const STORE_PAGE = 100;

/** A Deleted machine is stored as the result of its delete workflow, for as long as Temporal retains that. */
const DELETED = "WorkflowType = 'deleteMachine' AND ExecutionStatus = 'Completed'";

/** The first page waits for a refresh of the cache. The pages that follow it within this time need none. */
const WALK_MS = 2_000;

/** It takes the place of a page token, in a position within the cache. */
const IN_CACHE = '-';

/** Lists of machines. They lag a moment behind single reads. */
export class MachineLists {
  private readonly wantedSagas = new Set<string>();
  private readonly openSagas: SharedPoll<ListedRun[]>;

  constructor(
    private readonly client: Client,
    private readonly machines: MachineStore,
    private readonly fleet: Fleet,
    clock: Clock,
  ) {
    this.openSagas = new SharedPoll(
      () => withOwnDeadline(client, () => this.readWantedSagas(), clock),
      clock,
    );
  }

  /**
   * Every machine that passes the filter, without its sagas' progress. It asks the visibility store itself, and also has
   * a machine whose workflow was terminated and has not been restarted yet.
   */
  async all(filter: MachineFilter): Promise<MachineRecord[]> {
    return (await this.machines.listed(termsFor(filter))).filter((record) => matches(filter, record));
  }

  /** The machines that pass the filter and have been Deleted since this time, as far as Temporal retains them. */
  async deletedSince(filter: MachineFilter, time: string): Promise<MachineRecord[]> {
    const runs = newestRuns(
      await allVisible(this.client, `${DELETED} AND CloseTime >= '${new Date(time).toISOString()}'`),
    );
    const records: MachineRecord[] = [];
    while (runs.length > 0) records.push(...(await this.deletedIn(runs.splice(0, STORE_PAGE), filter)));
    return records;
  }

  async page(filter: MachineFilter, limit: number, position = ''): Promise<MachinePage> {
    const from = readPosition(position);
    if (filter.phase !== 'Deleted') {
      if (position ? from.token === IN_CACHE : this.fleet.isWarm) {
        return this.cachedPage(filter, limit, from.after);
      }
      // To fill the cache of a large fleet takes longer than a request may.
      this.fleet.warm();
    } else if (from.token === IN_CACHE) throw badPosition();
    return this.storedPage(filter, limit, from);
  }

  private async cachedPage(filter: MachineFilter, limit: number, after: string): Promise<MachinePage> {
    const records: MachineRecord[] = [];
    let [last, next] = ['', ''];
    const { sorted, unreadable } = await this.fleet.newestFirst(after ? WALK_MS : 0);
    for (const { key, record } of sorted) {
      if ((after && key >= after) || !matches(filter, record)) continue;
      if (records.length === limit) {
        next = writePosition(last, IN_CACHE);
        break;
      }
      records.push(record);
      last = key;
    }
    return this.withProgress({ records, unreadable: unreadableIn(unreadable, filter), continue: next });
  }

  private async storedPage(
    filter: MachineFilter,
    limit: number,
    { after, token }: Position,
  ): Promise<MachinePage> {
    const records: MachineRecord[] = [];
    const unreadable: UnreadableMachine[] = [];
    const deleted = filter.phase === 'Deleted';
    do {
      const page = await visiblePage(this.client, deleted ? DELETED : queryFor(filter), STORE_PAGE, token);
      const { records: found, unreadable: lacking } = deleted
        ? { records: await this.deletedIn(page.runs, filter), unreadable: [] }
        : machinesIn(page.runs, filter);
      unreadable.push(...lacking);
      // If the last machine of the previous page has gone, some are listed twice rather than skipped.
      const rest = found.slice(found.findIndex(({ metadata }) => metadata.uid === after) + 1);
      const taken = rest.slice(0, limit - records.length);
      records.push(...taken);
      if (taken.length < rest.length) {
        const next = writePosition(taken.at(-1)!.metadata.uid, token);
        return this.withProgress({ records, unreadable, continue: next });
      }
      after = '';
      token = page.nextPageToken;
    } while (token && records.length < limit);
    return this.withProgress({ records, unreadable, continue: token && writePosition('', token) });
  }

  private async deletedIn(runs: ListedRun[], filter: MachineFilter): Promise<MachineRecord[]> {
    const records = await Promise.all(
      newestRuns(runs).map((run) => this.machines.readDeleted(undefined, run.workflowId.split('/')[1]!)),
    );
    return records.filter(
      (record): record is CurrentMachine => record !== undefined && matches(filter, record),
    );
  }

  private async withProgress(page: MachinePage): Promise<MachinePage> {
    const ids = page.records.flatMap(({ sagas: own, metadata }) =>
      own.map((saga) => sagas[saga].id(metadata.uid)),
    );
    if (ids.length === 0) return page;
    for (const id of ids) this.wantedSagas.add(id);
    const { records, unreadable } = addProgress(page.records, await this.openSagas.next(READER_PAUSE_MS));
    return { ...page, records, unreadable: [...page.unreadable, ...unreadableIn(unreadable, {})] };
  }

  /** A saga's progress is in its own memo, and not in the cache. All who wait for a page share one read of those. */
  private readWantedSagas(): Promise<ListedRun[]> {
    const ids = [...this.wantedSagas];
    this.wantedSagas.clear();
    return listSagas(this.client, ids);
  }
}

/**
 * Returns the runs that have the progress of these sagas. A create or a delete counts also when it has completed, because
 * its machine's record has that progress only a moment later. A maintenance that has completed may be an earlier one.
 */
export async function listSagas(client: Client, workflowIds: string[]): Promise<ListedRun[]> {
  const ids = workflowIds.map((id) => `'${id}'`);
  const runs: ListedRun[] = [];
  while (ids.length > 0) {
    // One less than a page, because a full page takes a second query to find that it was the last.
    const query = `WorkflowId IN (${ids.splice(0, PAGE_SIZE - 1).join(', ')}) AND ExecutionStatus IN ('Running', 'Completed')`;
    runs.push(...(await allVisible(client, query)));
  }
  return newestRuns(runs.filter(({ closedAt, type }) => !closedAt || type !== sagas.maintenance.type));
}

/** Adds to copies of the records what these runs say of their sagas. A machine cannot be read if one of its sagas cannot. */
export function addProgress(
  listed: MachineRecord[],
  runs: ListedRun[],
): { records: MachineRecord[]; unreadable: UnreadableRun[] } {
  const byId = new Map(runs.map((run) => [run.workflowId, run]));
  const unreadable: UnreadableRun[] = [];
  const records = listed.flatMap((record) => {
    if (record.sagas.length === 0) return record;
    const { name, uid } = record.metadata;
    const current = { ...record };
    const error = tryRead(() =>
      mergeSagas(current, (saga) => {
        const run = byId.get(sagas[saga].id(uid));
        return run && sagas[saga].read(run);
      }),
    );
    if (!(error instanceof TenureError)) return current;
    unreadable.push({ name, message: error.message, keywords: keysOf(record) });
    return [];
  });
  return { records, unreadable };
}

function termsFor(filter: MachineFilter): string[] {
  // Four keywords narrow a search enough.
  return keysFor(filter)
    .slice(0, 4)
    .map((key) => `${SEARCH_ATTRIBUTES.keys.name} = '${key}'`);
}

const queryFor = (filter: MachineFilter): string =>
  [openOfType('machine'), ...termsFor(filter)].join(' AND ');

function machinesIn(runs: ListedRun[], filter: MachineFilter): Omit<MachinePage, 'continue'> {
  const read = newestRuns(runs).map(readMachines);
  return {
    records: read
      .flatMap((each) => (Array.isArray(each) ? each : []))
      .filter((record) => matches(filter, record)),
    unreadable: unreadableIn(
      read.flatMap((each) => (Array.isArray(each) ? [] : each)),
      filter,
    ),
  };
}

/**
 * A position is a page token, a machine in that page, and a checksum. Without the checksum, Temporal would answer a
 * damaged token with an internal error.
 */
function writePosition(after: string, token: string): string {
  return `${after}.${token}.${shortHash(after + token)}`;
}

function readPosition(position: string): Position {
  const [after = '', token = ''] = position.split('.');
  if (!position || position === writePosition(after, token)) return { after, token };
  throw badPosition();
}

const badPosition = (): TenureError =>
  TenureError.invalid([{ field: 'continue', message: 'must be the value that the previous page gave' }]);
