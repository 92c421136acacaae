import { TenureError } from '../../model/problem';
import { machine as storedMachine } from '../../store/stored/definitions';
import { DAY, HOUR, kernel, MINUTE } from '../simulation/kernel';
import type { Connection } from '../simulation/temporal/client';
import { type Receiver, startReceiver } from '../support/receiver';
import { eventually, until } from '../support/waiting';
import { onOne, stuckOnOne, withOpenNebula } from '../support/with-opennebula';

const FAILED = 'tenure.machine.failed';
const RESOLVED = 'tenure.machine.resolved';
const doomed = onOne({}, { template: 'missing' });
const unavailable = () => ({ status: 503, body: '' });

let world: Awaited<ReturnType<typeof withOpenNebula>>;
let oncall: Receiver;
let other: Receiver;

beforeEach(async () => {
  [world, oncall, other] = await Promise.all([withOpenNebula(), startReceiver(), startReceiver()]);
  world.site.write('secrets/oncall', oncall.key);
  world.site.write('secrets/other', other.key);
  await world.site.startOutsideTemporal();
});
afterEach(() => world.close());

function configure(settings: { oncall?: object; other?: object }) {
  const entries = Object.entries(settings).map(([name, more]) => [
    name,
    { url: { oncall, other }[name]!.url, secret: { secret: name }, ...more },
  ]);
  return world.site.configure(world.providers, undefined, undefined, {
    notifications: Object.fromEntries(entries),
  });
}

const fail = async (name: string) => world.site.reaches(await world.site.create(name, doomed), 'Failed');
const typesOf = (receiver: Receiver, subject: string) => receiver.about(subject).map(({ type }) => type);
const statusOf = async (name: string) =>
  (await world.site.tenure.installation.get()).notifications?.find((each) => each.name === name);
const putPool = (name: string, spec: object) =>
  world.site.tenure.pools.put({ apiVersion: 'tenure/v1', kind: 'Pool', metadata: { name }, spec } as never);

/** Lets time pass in strides, as the simulation does when nothing happens. */
async function skip(ms: number) {
  kernel.skipsQuietTime = true;
  kernel.changed();
  await kernel.sleep(ms);
  kernel.skipsQuietTime = false;
}

test('without a receiver, no workflow is started for notifications', async () => {
  const { site } = world;
  await site.start();
  await site.deleted(await fail('unheard'));
  for await (const { type } of site.temporal.workflow.list()) expect(type).not.toMatch(/^notifi/);
  expect(await site.tenure.installation.get()).not.toHaveProperty('notifications');
});

test('a failure that was over before anything looked is reported all the same, and so is its end', async () => {
  const { site } = world;
  await configure({ oncall: {} }).start();
  const lacking = await site.restart('SIGKILL', () => configure({}));
  const machine = await site.deleted(await fail('brief'));
  await lacking.stop('SIGKILL');
  await skip(20 * MINUTE);
  expect(oncall.requests).toEqual([]);

  await configure({ oncall: {} }).start();
  await oncall.gets(RESOLVED, 'machine/brief');
  expect(oncall.about('machine/brief')).toMatchObject([
    { type: FAILED, data: { uid: machine.metadata.uid, reason: 'ProviderRejected' } },
    { type: RESOLVED },
  ]);
});

test('after an outage of a day, with a crash and a terminated workflow in it, all arrives in order under its first ID', async () => {
  const { site } = world;
  oncall.outage = unavailable;
  await configure({ oncall: {} }).start();
  const first = await site.deleted(await fail('web'));
  const second = await fail('web');
  await eventually(async () =>
    expect(await statusOf('oncall')).toMatchObject({ state: 'Failing', waiting: 3 }),
  );
  await site.restart('SIGKILL');
  await site.temporal.workflow.getHandle('notifications/oncall').terminate();
  await skip(DAY);

  oncall.outage = undefined;
  await eventually(async () =>
    expect(await statusOf('oncall')).toMatchObject({ state: 'Ready', waiting: 0 }),
  );
  expect(oncall.messages.map(({ type, data }) => [type, data.uid])).toEqual([
    [FAILED, first.metadata.uid],
    [RESOLVED, first.metadata.uid],
    [FAILED, second.metadata.uid],
  ]);
  expect(oncall.messages[0].id).toBe(oncall.requests[0]!.headers['webhook-id']);
});

test("an outage that outlasts Temporal's retention loses nothing, also across a restart", async () => {
  const { site } = world;
  await (site.temporal.connection as unknown as Connection).call(
    ({ settings }) => (settings.retentionMs = DAY),
  );
  oncall.outage = unavailable;
  await configure({ oncall: {} }).start();
  await site.deleted(await fail('web'));
  await eventually(async () => expect(await statusOf('oncall')).toMatchObject({ waiting: 2 }));
  // Nothing runs during a stride, so one long skip would be an outage of Tenure's.
  for (let hours = 0; hours < 48; hours += 6) await skip(6 * HOUR);
  await site.restart('SIGKILL');
  oncall.outage = undefined;
  await eventually(async () => expect(await statusOf('oncall')).toMatchObject({ waiting: 0 }));
  expect(typesOf(oncall, 'machine/web')).toEqual([FAILED, RESOLVED]);
});

test('a receiver that never answers delays no other, and is shown as failing', async () => {
  other.outage = () => new Promise(() => {});
  await configure({ other: {}, oncall: {} }).start();
  await fail('first');
  await until(() => other.requests.length > 0);
  await fail('second');
  await oncall.gets(FAILED, 'machine/second');
  expect(other.requests).toHaveLength(1);
  await eventually(async () =>
    expect((await world.site.cli('get', 'installation')).stderr).toMatch(
      /The receiver other has been failing since .*, with 2 notifications waiting\. .* has not answered within 15 s/,
    ),
  );
});

test('a redirect is not followed', async () => {
  oncall.outage = () => ({ status: 307, headers: { location: other.url }, body: '' });
  await configure({ oncall: {} }).start();
  await fail('web');
  await eventually(async () => expect((await statusOf('oncall'))?.message).toContain('follows no redirect'));
  expect(other.requests).toEqual([]);
});

test.each([
  ['seconds', () => '120'],
  ['a date', () => new Date(kernel.now + 2 * MINUTE).toUTCString()],
])('a receiver is left alone for as long as its Retry-After asks, in %s', async (_, retryAfter) => {
  oncall.outage = () => ({ status: 429, headers: { 'retry-after': retryAfter() }, body: '' });
  await configure({ oncall: {} }).start();
  await fail('web');
  await until(() => oncall.requests.length > 0);
  oncall.outage = undefined;
  await skip(110_000);
  expect(oncall.messages).toEqual([]);
  await oncall.gets(FAILED, 'machine/web', MINUTE);
});

test('on and clusters narrow what a receiver gets, and a pause stops nothing', async () => {
  const { site } = world;
  await configure({ oncall: { on: ['machine.failed'] }, other: { clusters: ['prod'] } }).start();
  await site.tenure.installation.pause();
  await site.deleted(await fail('first'));
  await kernel.sleep(10_000);
  await fail('second');
  await oncall.gets(FAILED, 'machine/second');
  expect(oncall.messages.map(({ type }) => type)).toEqual([FAILED, FAILED]);
  expect(other.requests).toEqual([]);
});

test("a pool's rollout and its reboot are reported when they end, and its creation and its scaling are not", async () => {
  const { site } = world;
  await configure({ oncall: {} }).start();
  for (const replicas of [1, 2]) {
    await putPool('apps', { replicas, template: onOne() });
    await until(async () => (await site.tenure.pools.get('apps')).status.ready === replicas);
    await kernel.sleep(10_000);
  }
  expect(oncall.messages).toEqual([]);
  await putPool('apps', { replicas: 2, template: onOne({ userData: '#cloud-config\n' }) });
  const { data } = await oncall.gets('tenure.pool.rolledout', 'pool/apps');
  expect(data.message).toContain('2 machines of revision 2');
  expect((await site.tenure.pools.get('apps')).status).toMatchObject({ settled: true, updated: 2 });
  await site.restart('SIGKILL');
  await kernel.sleep(20_000);
  expect(oncall.messages).toHaveLength(1);

  await site.request('POST', '/v1/pools/apps/reboot', {});
  await oncall.gets('tenure.pool.rebooted', 'pool/apps');
  expect((await site.tenure.pools.get('apps')).status.reboot).toBeUndefined();
  expect(oncall.messages).toHaveLength(2);
});

test.each([
  ['Protection', 'restart'],
  ['Maintenance', 'restart'],
  ['Maintenance', 'reboot'],
] as const)(
  "a machine's %s that holds up a pool's %s is reported after ten minutes",
  async (reason, work) => {
    const { machines, pools } = world.site.tenure;
    await configure({ oncall: {} }).start();
    const put = (isHeld: boolean) =>
      putPool('apps', {
        replicas: 2,
        naming: 'ordinal',
        template: onOne({ protected: isHeld && reason === 'Protection' }),
      });
    const heldUpBy = async () => (await pools.get('apps')).status.heldUpBy;
    await put(true);
    await pools.waitUntilSettled('apps');
    if (reason === 'Maintenance') {
      await machines.drain('apps-2');
      await until(async () => (await pools.get('apps')).status.ready === 1);
    }
    expect(await heldUpBy()).toBeUndefined();
    await pools.rollout('apps', work);
    expect(await until(heldUpBy)).toEqual({ machine: 'apps-2', reason });
    await skip(8 * MINUTE);
    expect(oncall.messages).toEqual([]);
    await skip(3 * MINUTE);
    const { data } = await oncall.gets('tenure.pool.stalled', 'pool/apps');
    expect(data).toMatchObject({ reason, message: expect.stringContaining('apps-2') });
    await (reason === 'Maintenance' ? machines.uncordon('apps-2') : put(false));
    await oncall.gets('tenure.pool.resolved', 'pool/apps');
  },
);

test('the end of a round of replacements for maxAge is reported, but only once a day', async () => {
  const { pools } = world.site.tenure;
  await configure({ oncall: {} }).start();
  await skip(DAY - (kernel.now % DAY));
  await putPool('apps', { replicas: 2, maxAge: '10h', template: onOne() });
  await pools.waitUntilSettled('apps');
  const heard = [];
  for (let round = 1; round <= 3; round++) {
    const { agedOutAt } = (await pools.get('apps')).status;
    await skip(10 * HOUR + 10 * MINUTE);
    expect((await pools.waitUntilSettled('apps')).status.agedOutAt).not.toBe(agedOutAt);
    await kernel.sleep(10_000);
    heard.push(typesOf(oncall, 'pool/apps').length);
  }
  expect(heard).toEqual([1, 1, 2]);
  expect(typesOf(oncall, 'pool/apps')).toEqual(Array(2).fill('tenure.pool.refreshed'));
});

test('a delete that waits is reported only after ten minutes, and again when it has gone on', async () => {
  const { site } = world;
  await configure({ oncall: {} }).start();
  await site.delete(await site.running('held', onOne({ hooks: { preTerminate: ['dns'] } })));
  await skip(8 * MINUTE);
  expect(oncall.messages).toEqual([]);
  await skip(2 * MINUTE);
  expect((await oncall.gets('tenure.machine.stuck', 'machine/held')).data.message).toContain('hook dns');
  await site.tenure.machines.releaseHook('held', 'dns');
  await oncall.gets(RESOLVED, 'machine/held');
});

test("a provider's outage is reported, and so is its end", async () => {
  const { site, one } = world;
  await configure({ oncall: {} }).start();
  site.write('secrets/one-auth', 'tenure:wrong\n');
  await oncall.gets('tenure.provider.unreachable', 'provider/one');
  site.write('secrets/one-auth', one.auth);
  await oncall.gets('tenure.provider.resolved', 'provider/one');
  expect(typesOf(oncall, 'provider/one')).toHaveLength(2);
});

test('many failures make few messages in a chat, which count them all', async () => {
  const { site } = world;
  await configure({ oncall: { format: 'slack' } }).start();
  for (let number = 0; number < 150; number++) {
    await site.create(`web-${number}`, doomed);
    await kernel.sleep(200);
  }
  const counted = () =>
    oncall.messages
      .flatMap(({ text }) => text.split('\n'))
      .reduce((sum, line) => sum + Number(/^(\d+) machines failed/.exec(line)?.[1] ?? 1), 0);
  await eventually(() => expect(counted()).toBe(150));
  expect(oncall.messages.length).toBeLessThanOrEqual(4);
});

test('a receiver can be added while Tenure runs, and its outbox goes an hour after it has', async () => {
  const { site } = world;
  await site.start();
  await fail('earlier');
  configure({ oncall: {} });
  await oncall.gets(FAILED, 'machine/earlier');
  configure({});
  await until(async () => !(await statusOf('oncall')));
  await skip(30 * MINUTE);
  expect(await site.workflowStatus('notifications/oncall')).toBe('RUNNING');
  await skip(31 * MINUTE);
  await until(async () => (await site.workflowStatus('notifications/oncall')) === 'COMPLETED');
});

test('a machine that cannot be read holds up no news of others, and none of its own problems counts as over', async () => {
  const { site } = world;
  await configure({ oncall: {} }).start();
  await fail('damaged');
  await site.create('stuck', stuckOnOne({ timeouts: { create: '24h' } }));
  await skip(11 * MINUTE);
  await oncall.gets('tenure.machine.stuck', 'machine/stuck');

  const read = storedMachine.read.bind(storedMachine);
  const damage = jest.spyOn(storedMachine, 'read').mockImplementation((run) => {
    if (/damaged|stuck/.test(run.workflowId)) throw new TenureError(503, 'A later release has written it.');
    return read(run);
  });
  try {
    await site.restart('SIGKILL');
    await putPool('doomed', { replicas: 1, template: doomed });
    await oncall.gets('tenure.pool.failing', 'pool/doomed');
    await site.deleted(await fail('other'));
    await oncall.gets(RESOLVED, 'machine/other');
    await skip(MINUTE);
    expect(typesOf(oncall, 'machine/damaged')).toEqual([FAILED]);
    expect(typesOf(oncall, 'machine/stuck')).toEqual(['tenure.machine.stuck']);
  } finally {
    damage.mockRestore();
  }
});
