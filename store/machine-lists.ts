import type { Client } from '@temporalio/client';
import { keysFor, type MachineFilter, matches, shortHash } from '../model/filter';
import { TenureError } from '../model/problem';
import { absorb, type MachineRecord, type Progress } from '../model/record';
import { machinesIn, SEARCH_ATTRIBUTES, workflowId } from '../workflows/messages';
import { allVisible, newestRuns, openOfType, type Visible, visiblePage } from './executions';

export interface MachinePage {
  records: MachineRecord[];
  /** Empty on the last page. */
  continue: string;
}

/** Pages of the store are always this long, so that a position in one means the same whatever the limit. */
const STORE_PAGE = 100;

/** Lists of machines, from Temporal's visibility store. They lag a moment behind single reads. */
export class MachineLists {
  constructor(private readonly client: Client) {}

  /** Every machine that passes the filter, without its sagas' progress. */
  async all(filter: MachineFilter): Promise<MachineRecord[]> {
    return recordsIn(await allVisible(this.client, queryFor(filter)), filter);
  }

  /** Whether lists show this machine yet. */
  async has({ name, uid }: { name: string; uid: string }): Promise<boolean> {
    const runs = await allVisible(
      this.client,
      `WorkflowId = '${workflowId.machine(name)}' AND ExecutionStatus = 'Running'`,
    );
    return recordsIn(runs, {}).some(({ metadata }) => metadata.uid === uid);
  }

  async page(filter: MachineFilter, limit: number, position = ''): Promise<MachinePage> {
    const records: MachineRecord[] = [];
    let { after, token } = readPosition(position);
    do {
      const page = await visiblePage(this.client, queryFor(filter), STORE_PAGE, token);
      const found = recordsIn(page.runs, filter);
      // If the last machine of the previous page has gone, some are listed twice rather than skipped.
      const rest = found.slice(found.findIndex(({ metadata }) => metadata.uid === after) + 1);
      const taken = rest.slice(0, limit - records.length);
      records.push(...(await this.withProgress(taken)));
      if (taken.length < rest.length) {
        return { records, continue: writePosition(taken.at(-1)!.metadata.uid, token) };
      }
      after = '';
      token = page.nextPageToken;
    } while (token && records.length < limit);
    return { records, continue: token && writePosition('', token) };
  }

  private async withProgress(records: MachineRecord[]): Promise<MachineRecord[]> {
    const busy = new Map(
      records.flatMap((record) =>
        record.sagas[0] ? [[workflowId[record.sagas[0]](record.metadata.uid), record] as const] : [],
      ),
    );
    if (busy.size === 0) return records;
    const ids = [...busy.keys()].map((id) => `'${id}'`).join(', ');
    for (const { workflowId, memo } of await allVisible(
      this.client,
      `WorkflowId IN (${ids}) AND ExecutionStatus = 'Running'`,
    )) {
      absorb(busy.get(workflowId)!, memo.progress as Progress | undefined);
    }
    return records;
  }
}

function queryFor(filter: MachineFilter): string {
  // A few keys narrow a search enough.
  const terms = keysFor(filter)
    .slice(0, 4)
    .map((key) => `${SEARCH_ATTRIBUTES.keys.name} = '${key}'`);
  return [openOfType('machine'), ...terms].join(' AND ');
}

function recordsIn(runs: Visible[], filter: MachineFilter): MachineRecord[] {
  return newestRuns(runs)
    .flatMap(({ memo }) => machinesIn(memo))
    .filter((record) => matches(filter, record));
}

/** A page of the store and a machine in it, with a checksum: the store takes a mangled token for an error of its own. */
function writePosition(after: string, token: string): string {
  return `${after}.${token}.${shortHash(after + token)}`;
}

function readPosition(position: string): { after: string; token: string } {
  const [after = '', token = ''] = position.split('.');
  if (!position || position === writePosition(after, token)) return { after, token };
  throw TenureError.invalid([
    { field: 'continue', message: 'must be the value that the previous page gave' },
  ]);
}
