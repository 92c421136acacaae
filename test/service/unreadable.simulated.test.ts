// A machine whose record cannot be read still exists, and nobody may be left to think that it has gone.
import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { type FleetEvent, Tenure } from '../../client';
import { TenureError } from '../../model/problem';
import { machine, watch } from '../../store/stored/definitions';
import type { Connection } from '../simulation/temporal/client';
import { encode } from '../simulation/temporal/payloads';
import { manifest } from '../support/installation';
import type { Program } from '../support/program';
import { until } from '../support/waiting';
import { onOne, strayOn, withOpenNebula } from '../support/with-opennebula';

const CAUSE = 'A later release has written it.';
const LATER = { name: 'later', message: CAUSE };
const SENTENCE = `The machine later exists, but cannot be listed. ${CAUSE}`;

let world: Awaited<ReturnType<typeof withOpenNebula>>;
let api: Program;
let worker: Program;
const as = (name: string) => new Tenure({ url: world.site.url, token: `${name}-token` });

/** Makes lists show another memo for the machine `later`, or its own again. */
function setReadable(isReadable: boolean) {
  const { temporal } = world.site.temporal.connection as unknown as Connection;
  const run = temporal.get('machine/later');
  temporal.visibility.put(isReadable ? run : { ...run, memo: { machines: encode([LATER]) } });
}

beforeAll(async () => {
  // The simulation checks only some reads against their schemas.
  const read = machine.read.bind(machine);
  jest.spyOn(machine, 'read').mockImplementation((run) => {
    if (JSON.stringify(run.memo).includes(CAUSE)) throw new TenureError(503, CAUSE);
    return read(run);
  });
  const { site } = (world = await withOpenNebula());
  const tokens = {
    own: { role: 'read-only', token: { secret: 'own' }, providers: ['one'] },
    other: { role: 'read-only', token: { secret: 'other' }, clusters: ['other'] },
  };
  for (const name of Object.keys(tokens)) site.write(`secrets/${name}`, `${name}-token`);
  appendFileSync(join(site.dir, 'tenure.yaml'), stringify({ tokens }));
  await site.startOutsideTemporal();
  worker = await site.start('worker');
  api = await site.start('api');
  for (const name of ['later', 'fine']) await site.running(name, onOne(), { set: 'both', name });
  await site.listed(2, { phase: 'Running' });
});
beforeEach(() => setReadable(false));
afterAll(() => world.close());

test('a list that it may belong in fails, unless it may be partial, and then names it', async () => {
  const { machines } = world.site.tenure;
  await expect(machines.list()).rejects.toMatchObject({ status: 503, message: SENTENCE });
  expect(await machines.list({ labelSelector: 'name=fine' })).toHaveLength(1);

  const onUnreadable = jest.fn();
  expect(await machines.list({}, { onUnreadable })).toMatchObject([{ metadata: { name: 'fine' } }]);
  expect(onUnreadable.mock.calls).toEqual([[LATER]]);
});

test('only the tokens that may see it hear of it', async () => {
  expect(await as('own').machines.page({ partial: true })).toMatchObject({ unreadable: [LATER] });
  expect(await as('other').machines.list()).toEqual([]);
  for await (const event of as('other').watch('machine')) return expect(event).toEqual({ type: 'synced' });
});

test('a table shows the others and names it, and no export or prune goes on without it', async () => {
  const { site } = world;
  const refused = { status: 1, stderr: expect.stringContaining(SENTENCE) };
  expect(await site.cli('get', 'machines')).toMatchObject({
    ...refused,
    stdout: expect.stringContaining('fine'),
  });
  expect(await site.cli('get', 'machines', '-o', 'yaml')).toMatchObject({ ...refused, stdout: '' });

  const file = site.write('new.yaml', stringify(manifest('new', onOne(), { set: 'both' })));
  expect(await site.cli('apply', '-f', file, '--prune', '-l', 'set=both', '--yes')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining(CAUSE),
  });
  expect((await site.tenure.machines.get('fine')).status.phase).toBe('Running');
});

test('the metrics count it', async () => {
  expect(await (await world.site.request('GET', '/metrics')).text()).toContain(
    'tenure_machines_unreadable 1',
  );
});

test('a Temporal worker starts beside it, and makes and deletes other machines', async () => {
  const { site } = world;
  await worker.stop();
  worker = await site.start('worker');
  await site.deleted(await site.running('next', onOne()));
  expect((await site.tenure.installation.get()).paused).toBe(false);
});

test('the event stream names it, and removes it only once it has gone, also after a reconnection', async () => {
  const { site } = world;
  setReadable(true);
  const seen: FleetEvent[] = [];
  const removed = () => seen.flatMap((event) => (event.type === 'removed' ? event.item : []));
  async function nextSynced(unreadable?: object[]) {
    const from = seen.length;
    const expected = JSON.stringify({ type: 'synced', unreadable });
    await until(() => seen.slice(from).some((event) => JSON.stringify(event) === expected));
  }
  const stop = new AbortController();
  const watching = (async () => {
    for await (const event of site.tenure.watch('machine', stop)) seen.push(event);
  })();
  await nextSynced();

  setReadable(false);
  await nextSynced([{ kind: 'machine', ...LATER }]);
  await api.stop('SIGKILL');
  await site.start('api');
  await nextSynced([{ kind: 'machine', ...LATER }]);
  expect(removed()).toEqual([]);

  await site.tenure.machines.delete('later');
  await nextSynced();
  await until(() => removed().length > 0);
  expect(removed()).toMatchObject([{ metadata: { name: 'later' } }]);
  stop.abort();
  await watching;
});

test("a watcher's report that cannot be read excuses no sign of a restore", async () => {
  const { site, one } = world;
  await worker.stop();
  strayOn(one, 'forgotten');
  const read = jest.spyOn(watch, 'read').mockImplementation(() => {
    throw new TenureError(503, CAUSE);
  });
  worker = await site.start('worker');
  const pause = await site.temporal.workflow.getHandle('pause').describe();
  read.mockRestore();
  expect(pause.status.name).toBe('RUNNING');
});
