// A record that cannot be read holds up no news of the others, and is never taken for mended or gone.
import { Collector } from '../../activities/notifications/collector';
import { Lookout } from '../../activities/notifications/lookout';
import { OpenOutbox } from '../../activities/notifications/open-outbox';
import type { Scope } from '../../model/access/scope';
import { type FleetEvent, isUnreadable, type Kind } from '../../model/kinds/events';
import { interrupt } from '../../model/machine/record';
import { whyUnlisted } from '../../model/machine/unreadable';
import { failuresOf, HAD_FAILED } from '../../model/notifications/failures';
import type { NotificationBatch } from '../../model/stored/notifications';
import { Feed } from '../../server/events/feed';
import { batchesFor } from '../../server/events/routes';
import { viewOf } from '../../server/events/view';
import { fleetMetrics } from '../../server/metrics/fleet';
import type { Store } from '../../store';
import { cluster, machine as storedMachine, pool } from '../../store/stored/definitions';
import { workflowId } from '../../workflows/messages/names';
import { listedRuns, OF_A_LATER_RELEASE } from '../support/listed-runs';

const MINUTE = 60_000;
/** Its workflow's ID has only the start of it. */
const LONG_NAME = Array.from({ length: 4 }, () => 'a'.repeat(62)).join('.');

beforeAll(() => {
  // The pools and clusters here have only the fields that matter.
  for (const definition of [pool, cluster]) {
    const read = definition.read.bind(definition);
    jest
      .spyOn(definition, 'read')
      .mockImplementation(
        (run) => (typeof run.memo!.record === 'object' ? run.memo!.record : read(run)) as never,
      );
  }
});

/** One of each kind, each with a problem. */
function troubled() {
  const temporal = listedRuns();
  const { runs, put, putMachine, newMachine, metadataOf } = temporal;
  const machine = newMachine('web', { cluster: 'prod' });
  machine.status = { ...machine.status, phase: 'Provisioning', waitingFor: 'Waiting for an address.' };
  machine.sagas = ['create'];
  putMachine(machine);
  const { name, uid } = machine.metadata;
  put(`create/${uid}`, 'createMachine', {});
  put('pool/apps', 'pool', {
    record: {
      metadata: metadataOf('apps'),
      spec: { replicas: 0, template: machine.spec },
      status: { ready: 0, desired: 0, message: 'It fails.', lastFailure: { reason: 'ProviderRejected' } },
    },
  });
  for (const each of ['prod', LONG_NAME]) {
    const status = { state: 'Unreachable', message: 'It is away.' };
    put(workflowId.cluster(each), 'cluster', { record: { metadata: metadataOf(each), spec: {}, status } });
  }
  const claim = {
    provider: 'one',
    host: 'rack-1',
    machine: { name, uid },
    stage: 'quarantined',
    message: '',
  };
  put('host/one/rack-1', 'host', { claim });
  const orphans = [{ provider: 'one', instanceId: '7', name: 'stray', uid: 'stray', state: 'running' }];
  const report = { name: 'one', type: 'ssh', state: 'Unreachable', message: '', machines: 1, orphans };
  put('watch/one', 'watch', { report });

  /** Returns the function that mends it. */
  function damage(idStart: string) {
    const [, run] = [...runs].find(([id]) => id.startsWith(idStart))!;
    const { memo } = run;
    run.memo = OF_A_LATER_RELEASE;
    return () => (run.memo = memo);
  }
  return { ...temporal, machine, damage, store: temporal.newStore() };
}

const RECORDS = [
  { id: 'create/', kind: 'machine', name: 'web', problems: ['machine.stuck'] },
  { id: 'pool/apps', kind: 'pool', name: 'apps', problems: ['pool.failing'] },
  { id: 'cluster/prod', kind: 'cluster', name: 'prod', problems: ['cluster.unreachable'] },
  {
    id: 'cluster/aaa',
    kind: 'cluster',
    name: expect.stringContaining('~'),
    problems: ['cluster.unreachable'],
  },
  { id: 'host/', kind: 'host', name: 'one/rack-1', problems: ['host.quarantined'] },
  { id: 'watch/', kind: 'provider', name: 'one', problems: ['provider.unreachable', 'orphan.found'] },
];

describe('a receiver', () => {
  async function notified() {
    const site = troubled();
    const { clock, store, settled } = site;
    const heard: NotificationBatch['notifications'] = [];
    const state = { next: 0, total: 0, horizon: clock.now(), told: {} };
    const outbox = await OpenOutbox.open(
      {
        read: async () => state,
        readBatch: async () => undefined,
        change: async () => {},
        writeBatch: async (_: never, __: never, batch: NotificationBatch) => (
          heard.push(...batch.notifications),
          true
        ),
      } as never,
      'oncall',
    );
    const collector = new Collector(store, new Lookout(store), outbox);
    const settings = {} as never;
    /** What it hears in the next rounds, which are further apart than any problem has to last. */
    async function news(rounds = 2) {
      for (let round = 0; round < rounds; round++) {
        await clock.advance(11 * MINUTE);
        await settled(Promise.all([collector.collectFailures(settings), collector.collectTheRest(settings)]));
      }
      return heard.splice(0);
    }
    function failed(name: string) {
      const record = site.newMachine(name);
      interrupt(record, `create/${name}`, clock.now());
      return record;
    }
    expect(await news()).toHaveLength(7);
    return { ...site, news, failed };
  }

  test.each(RECORDS)(
    'hears of others while $id cannot be read, and not that its problem is over',
    async ({ id, problems }) => {
      const { runs, put, damage, news } = await notified();
      const { claim } = runs.get('host/one/rack-1')!.memo as { claim: object };
      const mend = damage(id);
      put('host/one/rack-2', 'host', { claim: { ...claim, host: 'rack-2' } });
      expect(await news()).toMatchObject([
        { type: 'tenure.host.quarantined', subject: { name: 'one/rack-2' } },
      ]);
      mend();
      expect(await news()).toEqual([]);

      const start = id === 'create/' ? 'machine/' : id;
      runs.delete([...runs.keys()].find((each) => each.startsWith(start))!);
      expect((await news()).map(({ resolves }) => resolves?.type)).toEqual(
        problems.map((type) => `tenure.${type}`),
      );
    },
  );

  test("does not hear that a machine's problem is over because its successor has the same", async () => {
    const { machine, newMachine, putMachine, damage, news } = await notified();
    const successor = newMachine('web');
    successor.status.waitingFor = 'Waiting for the name.';
    damage('create/');
    putMachine(machine, { machines: [machine, successor] });
    expect(await news()).toEqual([]);
  });

  test('hears of a failure from a delete whose progress cannot be read, and of any other once that can', async () => {
    const { runs, put, failed, news } = await notified();
    const [one, other] = [failuresOf(failed('one')), failuresOf(failed('other'))];
    put('delete/one', 'deleteMachine', { progress: 'later', failed: one }, { keys: [HAD_FAILED] });
    put('delete/other', 'deleteMachine', { failed: 'later' }, { keys: [HAD_FAILED] });
    const failures = async (rounds?: number) =>
      (await news(rounds)).flatMap(({ type, subject }) =>
        type === 'tenure.machine.failed' ? subject.name : [],
      );
    expect(await failures(8)).toEqual(['one']);
    runs.get('delete/other')!.memo = { failed: other };
    expect(await failures()).toEqual(['other']);
  });

  test('hears that a failure has passed, however many failed machines cannot be read', async () => {
    const { runs, store, putMachine, failed, news } = await notified();
    const damaged = Array.from({ length: 100 }, (_, index) => failed(`damaged-${index}`));
    for (const record of damaged) putMachine(record);
    await news(1);
    putMachine(failed('other'));
    await news(1);

    for (const record of damaged) putMachine(record, OF_A_LATER_RELEASE);
    runs.delete('machine/other');
    jest.spyOn(store.machines, 'holders').mockImplementation(async (name) => {
      const { memo } = runs.get(`machine/${name}`) ?? {};
      return storedMachine.read({ workflowId: name, memo });
    });
    expect(await news()).toMatchObject([{ type: 'tenure.machine.resolved', subject: { name: 'other' } }]);
  });
});

test('a list names a machine whose saga cannot be read, and has the others', async () => {
  const { store, putMachine, newMachine, damage, settled } = troubled();
  putMachine(newMachine('fine'));
  damage('create/');
  // The second list is served from the cache.
  for (let count = 0; count < 2; count++) {
    expect(await settled(store.lists.page({}, 10))).toMatchObject({
      records: [{ metadata: { name: 'fine' } }],
      unreadable: [{ name: 'web', message: expect.stringContaining('create/') }],
    });
  }
});

describe('the event stream', () => {
  function streamed() {
    const site = troubled();
    const { clock, store, settled } = site;
    const hosts = [{ name: 'rack-1', address: '', labels: {} }];
    const feed = new Feed({
      clock,
      use: (work: (store: Store) => unknown) => work(store),
      providers: new Map([['one', { name: 'one', typeName: 'ssh', hosts }]]),
      historyUrl: () => undefined,
    } as never);
    /** Returns the function that gives a new viewer's next batch. */
    function viewer(scope: Scope = {}, kind?: Kind) {
      const scoped = { next: async () => viewOf(await feed.next(), { name: 'token', ...scope }, kind) };
      const batches = batchesFor(
        scoped,
        () => true,
        async () => true,
        clock,
      );
      return async () => (await settled(batches.next())).value as FleetEvent[];
    }
    return { ...site, feed, viewer };
  }
  const changesIn = (batch: FleetEvent[]) => batch.flatMap((event) => ('kind' in event ? event : []));
  const unreadableIn = (batch: FleetEvent[]) =>
    batch.flatMap((event) => (event.type === 'synced' && event.unreadable) || []);

  test.each(RECORDS)(
    'goes on while $id cannot be read, names it, and changes nothing of it',
    async ({ id, kind, name }) => {
      const { putMachine, newMachine, damage, viewer } = streamed();
      const next = viewer();
      await next();
      const mend = damage(id);
      putMachine(newMachine('new'));
      expect(await next()).toMatchObject([
        { type: 'changed', item: { metadata: { name: 'new' } } },
        { type: 'synced', unreadable: [{ kind, name, message: expect.stringContaining(id) }] },
      ]);
      mend();
      expect(await next()).toEqual([{ type: 'synced' }]);
    },
  );

  const SCOPES = [
    {},
    { clusters: ['prod'] },
    { providers: ['one'] },
    { clusters: ['prod'], providers: ['one'] },
  ];

  test.each(SCOPES)('lets a token with %j take nothing for gone after a reconnection', async (scope) => {
    for (const { id } of RECORDS) {
      const { damage, viewer } = streamed();
      const before = changesIn(await viewer(scope)());
      damage(id);
      const batch = await viewer(scope)();
      const keys = changesIn(batch).map(({ kind, key }) => `${kind}/${key}`);
      const lacking = before.filter(({ kind, key }) => !keys.includes(`${kind}/${key}`));
      expect(batch.at(-1)!.type).toBe('synced');
      expect(lacking.filter((change) => !isUnreadable(change, unreadableIn(batch)))).toEqual([]);
    }
  });

  test("tells a confined token no name that may be another team's", async () => {
    const { damage, viewer } = streamed();
    for (const { id } of RECORDS) damage(id);
    const told = async (scope: Scope, kind?: Kind) =>
      unreadableIn(await viewer(scope, kind)()).map(whyUnlisted);
    const unnamed = (kind: string) => `A ${kind} exists, but cannot be listed. Ask an admin for the cause.`;
    expect(await told({ clusters: ['other'], providers: ['two'] })).toEqual([unnamed('pool')]);
    expect((await told({ providers: ['two'] })).sort()).toEqual([unnamed('cluster'), unnamed('pool')]);
    expect(await told({ clusters: ['prod'] }, 'cluster')).toEqual([
      expect.stringContaining('The cluster prod '),
    ]);
    expect(await told({}, 'orphan')).toEqual([expect.stringContaining('The provider one ')]);
  });

  test.each(['pool/apps', 'create/'])(
    "shows a token no cluster that only %s shows to be another's",
    async (id) => {
      const { runs, damage, viewer } = streamed();
      runs.delete(id === 'create/' ? 'pool/apps' : 'machine/web');
      const seesProd = async () => JSON.stringify(await viewer({ providers: ['two'] })()).includes('"prod"');
      expect(await seesProd()).toBe(false);
      damage(id);
      expect(await seesProd()).toBe(false);
    },
  );

  test('has metrics that count each kind', async () => {
    const { clock, feed, damage, settled } = streamed();
    for (const { id } of RECORDS) damage(id);
    const lines = (await settled(fleetMetrics(feed, clock))).split('\n');
    expect(lines.filter((line) => /^tenure_(ready|\w+_unreadable|hosts|provider_up)/.test(line))).toEqual([
      'tenure_ready 1',
      'tenure_machines_unreadable 1',
      'tenure_resources_unreadable{kind="pool"} 1',
      'tenure_resources_unreadable{kind="cluster"} 2',
      'tenure_resources_unreadable{kind="provider"} 1',
      'tenure_resources_unreadable{kind="host"} 1',
    ]);
  });
});
