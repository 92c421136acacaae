import { status as Status } from '@grpc/grpc-js';
import { defaultPayloadConverter as payloadConverter } from '@temporalio/common';
import { changeKey, keysFor } from '../../model/machine/filter';
import { newRecord } from '../../model/machine/record';
import { machineSpec } from '../../model/machine/schema';
import type { MachineRecord } from '../../model/stored/machine';
import { Fleet } from '../../store/fleet';
import { MachineLists } from '../../store/machine-lists';
import { TestClock } from '../support/clock';

const MINUTE = 60_000;

/** A visibility store with so many machines, which were last changed an hour ago. */
function listed(count: number) {
  const clock = new TestClock();
  const rows = new Map<string, { machines: MachineRecord[]; key: string }>();
  const temporal = { queries: [] as string[], isAway: false, afterQuery: () => {} };
  /** Runs that have ended, whose names have a later run. They are listed after the others. */
  const earlier: typeof rows = new Map();

  function put(name: string, changedAt = clock.now(), more: Partial<MachineRecord> = {}) {
    const metadata = {
      name,
      uid: clock.chance.uuid(),
      labels: {},
      creationTimestamp: new Date(changedAt).toISOString(),
    };
    const record = { ...newRecord(metadata, machineSpec.parse({ provider: 'one' })), ...more };
    rows.set(`machine/${name}`, { machines: [record], key: changeKey(changedAt) });
  }
  const end = (name: string) => rows.set(`machine/${name}`, { machines: [], key: changeKey(clock.now()) });

  async function listWorkflowExecutions(request: { query: string; pageSize: number; nextPageToken: Buffer }) {
    const { query, pageSize, nextPageToken } = request;
    temporal.queries.push(query);
    if (temporal.isAway) {
      throw Object.assign(new Error('No connection'), {
        code: Status.UNAVAILABLE,
        details: '',
        metadata: {},
      });
    }
    const found = [...rows, ...earlier].filter(([, { machines, key }]) =>
      query.includes(' IN ') ? query.includes(`'${key}'`) : machines.length > 0,
    );
    temporal.afterQuery();
    const from = Number(nextPageToken.toString());
    return {
      executions: found.slice(from, from + pageSize).map(([workflowId, { machines, key }]) => ({
        execution: { workflowId, runId: workflowId },
        type: { name: 'machine' },
        memo: { fields: { machines: payloadConverter.toPayload(machines) } },
        searchAttributes: {
          indexedFields: {
            TenureName: payloadConverter.toPayload(workflowId.split('/')[1]),
            TenureKeys: payloadConverter.toPayload([...keysFor({ provider: 'one' }), key]),
          },
        },
      })),
      nextPageToken: Buffer.from(from + pageSize < found.length ? String(from + pageSize) : ''),
    };
  }
  const client = {
    workflowService: { listWorkflowExecutions },
    withAbortSignal: (_: AbortSignal, work: () => unknown) => work(),
    options: { loadedDataConverter: { payloadCodecs: [], payloadConverter } },
  } as never;
  const fleet = new Fleet(client, clock);
  const lists = new MachineLists(client, {} as never, fleet, clock);

  /** Lets time pass until the work has ended. */
  async function settled<Result>(work: Promise<Result>) {
    let ended = false;
    const end = () => (ended = true);
    work.then(end, end);
    while (!ended) await clock.advance(50);
    return work;
  }
  async function page(limit = 500, position = '') {
    const { records, unreadable, continue: next } = await settled(lists.page({}, limit, position));
    return { names: records.map(({ metadata }) => metadata.name), unreadable, next };
  }
  async function walk(limit: number) {
    const all: string[] = [];
    for (let position: string | undefined; position !== '';) {
      const { names, next } = await page(limit, position);
      all.push(...names);
      position = next;
    }
    return all;
  }
  const refresh = () => settled(fleet.machines());

  for (let index = 0; index < count; index++) put(`m-${index}`, clock.now() - 60 * MINUTE + index);
  return { clock, rows, earlier, temporal, fleet, lists, put, end, settled, page, walk, refresh };
}

const newestFirst = (count: number) => Array.from({ length: count }, (_, index) => `m-${count - 1 - index}`);

test('a list of many pages asks Temporal once, and has what had changed before it began', async () => {
  const { temporal, put, walk, refresh } = listed(450);
  await refresh();
  put('new');
  temporal.queries = [];
  expect(await walk(100)).toEqual(['new', ...newestFirst(450)]);
  expect(temporal.queries).toHaveLength(1);
});

describe('a new machine that asks whether lists show it', () => {
  /** Lets so many ask, at this interval. Returns how long each has waited, and the number of queries. */
  async function askInTurn(count: number, everyMs: number) {
    const { clock, rows, temporal, fleet, put, refresh } = listed(0);
    await refresh();
    temporal.queries = [];
    const waits: number[] = [];
    for (let index = 0; index < count; index++) {
      put(`m-${index}`);
      const askedAt = clock.now();
      const { metadata } = rows.get(`machine/m-${index}`)!.machines[0]!;
      void fleet.has(metadata).then((isListed) => isListed && waits.push(clock.now() - askedAt));
      await clock.advance(everyMs);
    }
    await clock.advance(1_000);
    return { waits, queries: temporal.queries.length };
  }

  test('waits for no others if machines come one after another', async () => {
    expect((await askInTurn(5, 350)).waits).toEqual([0, 0, 0, 0, 0]);
  });

  test('shares a query with the others in a crowd', async () => {
    const { waits, queries } = await askInTurn(60, 50);
    expect(waits).toHaveLength(60);
    expect(queries).toBeLessThanOrEqual(7);
  });
});

test('readers who ask together share one query for the records, and one for the progress', async () => {
  const { clock, temporal, lists, put, settled, refresh } = listed(3);
  put('booting', clock.now(), { sagas: ['create'] });
  await refresh();
  temporal.queries = [];
  await settled(Promise.all(Array.from({ length: 50 }, () => lists.page({}, 10))));
  expect(temporal.queries).toEqual([
    expect.stringContaining('TenureKeys'),
    expect.stringContaining("'create/"),
  ]);
});

test('no machine is skipped or repeated when the last one of a page goes', async () => {
  const { clock, put, end, page, refresh } = listed(6);
  await refresh();
  const first = await page(3);
  end('m-3');
  put('new');
  await clock.advance(MINUTE);
  expect([...first.names, ...(await page(3, first.next)).names]).toEqual(newestFirst(6));
});

test('a list fails while Temporal is away, and then drops what a restored Temporal lacks', async () => {
  const { clock, rows, temporal, page, refresh } = listed(3);
  await refresh();
  const { next } = await page(1);
  temporal.isAway = true;
  await expect(page()).rejects.toThrow('No connection');
  await clock.advance(5_000);
  await expect(page(1, next)).rejects.toThrow('No connection');

  rows.delete('machine/m-2');
  temporal.isAway = false;
  expect((await page()).names).toEqual(['m-1', 'm-0']);
});

test('a list that begins before the cache is filled is whole', async () => {
  const { walk } = listed(450);
  expect((await walk(70)).sort()).toEqual(newestFirst(450).sort());
});

test('the read of all records holds up no reader for more than a page, and still ends', async () => {
  const { clock, rows, temporal, put, refresh } = listed(900);
  await refresh();
  await clock.advance(6 * MINUTE);
  await refresh();
  rows.delete('machine/m-0');
  put('very-late', clock.now() - 30 * MINUTE);
  await clock.advance(6 * MINUTE);

  temporal.queries = [];
  await refresh();
  expect(temporal.queries).toHaveLength(2);
  await clock.advance(5_000);
  const names = (await refresh()).map(({ metadata }) => metadata.name);
  expect(names.sort()).toEqual([...newestFirst(900).slice(0, -1), 'very-late'].sort());
});

describe('a machine whose memo cannot be read', () => {
  const damage = { footprint: 'of a later release' } as never;

  test('is named beside the lists, before and after the cache is filled, and is back when it can be read', async () => {
    const { clock, put, page } = listed(2);
    put('damaged', clock.now(), damage);
    const unreadable = [{ name: 'damaged', message: expect.stringContaining('memo.0.footprint') }];
    expect(await page()).toMatchObject({ names: ['m-0', 'm-1'], unreadable });
    await clock.advance(1_000);
    put('new');
    expect(await page()).toMatchObject({ names: ['new', 'm-1', 'm-0'], unreadable });

    await clock.advance(1_000);
    put('damaged');
    expect(await page()).toMatchObject({ names: expect.arrayContaining(['damaged']), unreadable: [] });
  });

  test('is not taken for gone by anything that decides, and stops only what may concern it', async () => {
    const { clock, fleet, put, end, settled, refresh } = listed(2);
    await refresh();
    put('m-0', clock.now(), damage);
    for (const filter of [{}, { provider: 'one' }]) {
      await expect(settled(fleet.machines(filter))).rejects.toThrow('the workflow machine/m-0');
    }
    expect(await settled(fleet.machines({ provider: 'two' }))).toEqual([]);

    end('m-0');
    expect(await refresh()).toHaveLength(1);
  });
});

describe('a change that Temporal lists late', () => {
  test.each([20_000, 5 * MINUTE])('is in the next list, after %d ms', async (lateMs) => {
    const { clock, put, page, refresh } = listed(3);
    await refresh();
    put('late', clock.now() - lateMs);
    expect((await page()).names).toContain('late');
  });

  test('is in the next list after Temporal has stalled in a burst, which is not read again', async () => {
    const { clock, temporal, put, page, refresh } = listed(0);
    for (let index = 0; index < 450; index++) put(`burst-${index}`, clock.now() - 5 * MINUTE);
    await refresh();
    put('late', clock.now() - 4 * MINUTE);
    temporal.queries = [];
    expect((await page()).names).toContain('late');
    expect(temporal.queries.filter((query) => query.includes(changeKey(clock.now() - 5 * MINUTE)))).toEqual(
      [],
    );
  });

  test('makes the cache look for the rest of the backlog at each refresh', async () => {
    const { clock, put, refresh } = listed(0);
    await refresh();
    put('first', clock.now() - 100_000);
    await clock.advance(31_000);
    await refresh();
    put('second', clock.now() - 125_000);
    expect((await refresh()).map(({ metadata }) => metadata.name)).toEqual(['first', 'second']);
  });

  test("lets no earlier run of a name replace a machine that changes between a refresh's two queries", async () => {
    const { clock, earlier, temporal, put, refresh } = listed(0);
    await refresh();
    earlier.set('machine/again', { machines: [], key: changeKey(clock.now() - 50_000) });
    put('again', clock.now() - 40_000);
    put('late', clock.now() - 100_000);
    await clock.advance(31_000);
    await refresh();
    temporal.queries = [];
    temporal.afterQuery = () => temporal.queries.length === 1 && put('again', clock.now() + 4_000);
    expect((await refresh()).map(({ metadata }) => metadata.name)).toContain('again');
  });
});
