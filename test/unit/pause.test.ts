import { randomUUID } from 'node:crypto';
import { asyncLocalStorage } from '@temporalio/activity';
import { withPauseGate } from '../../activities/pause/gate';
import { systemClock } from '../../io/clock';
import { hasRestoredSettings, holdsUp, holdsUpAction, PAUSED } from '../../model/installation/pause';
import { newRecord } from '../../model/machine/record';
import { machineSpec } from '../../model/machine/schema';
import type { Pause, Restore } from '../../model/stored/installation';
import type { MachineRecord } from '../../model/stored/machine';
import { differencesAfter } from '../../store/comparison';
import { findingsOnHosts } from '../../store/comparison/findings';

const [BEFORE, RESTORED, AFTER] = ['01', '02', '03'].map((day) => `2026-01-${day}T00:00:00.000Z`);
const requested: Pause = { requested: { by: 'admin', time: RESTORED! } };
const restored: Pause = { restore: { time: RESTORED! } };

function runningOn(id: string) {
  const metadata = { name: id, uid: randomUUID(), labels: {}, creationTimestamp: BEFORE! };
  const record = newRecord(metadata, machineSpec.parse({ provider: 'metal' }));
  record.status.phase = 'Running';
  record.footprint.instance = { id, createdAt: 0 };
  return record;
}

test.each([
  ['pool/web', AFTER, true, true],
  ['watch/one', AFTER, true, true],
  ['autoscaler/prod', AFTER, true, true],
  ['admin', BEFORE, false, true],
  ['admin', undefined, false, true],
  ['admin', AFTER, false, false],
])('what %s asked for at %s waits in a pause: %s, and after a restore: %s', (by, time, ...waits) => {
  expect([requested, restored].map((pause) => holdsUp(pause, [{ by, time }]))).toEqual(waits);
});

test('a paused cluster is neither upgraded nor renewed, and a restored one only takes snapshots', () => {
  const types = [
    'takeSnapshot',
    'applyAddons',
    'beginUpgrade',
    'finishUpgrade',
    'setPoolVersion',
    'renewPool',
  ];
  const allowed = (pause?: Pause) => types.filter((type) => !holdsUpAction(pause, { type } as never));
  expect([allowed(), allowed(requested), allowed(restored)]).toEqual([
    types,
    ['takeSnapshot', 'applyAddons'],
    ['takeSnapshot'],
  ]);
});

test("a restored machine's labels and taints stay off its Node until someone edits it", () => {
  const editedAt = (time: string) => ({
    ...runningOn('a'),
    events: [{ time, action: 'update', by: 'admin', reason: '' }],
  });
  expect([
    hasRestoredSettings(restored, editedAt(BEFORE!)),
    hasRestoredSettings(restored, editedAt(AFTER!)),
    hasRestoredSettings(requested, editedAt(BEFORE!)),
  ]).toEqual([true, false, false]);
});

test('a step does not run while the pause cannot be read', async () => {
  const current = jest.fn().mockRejectedValueOnce(new Error('Temporal is away.')).mockResolvedValue(restored);
  const machine = runningOn('a');
  const store = {
    clock: { sleep: async () => {} },
    pause: { current },
    machines: { holders: async () => [machine] },
  };
  const destroyInstance = jest.fn();
  const gated = withPauseGate(store as never, { destroyInstance });
  const context = { info: { workflowType: 'deleteMachine' } };
  await expect(
    asyncLocalStorage.run(context as never, () => gated.destroyInstance(machine.metadata)),
  ).rejects.toThrow(PAUSED);
  expect([current.mock.calls.length, destroyInstance.mock.calls.length]).toEqual([2, 0]);
});

test("hosts differ from the records where their marks are not their machines'", async () => {
  const [same, cleaned] = [runningOn('same'), runningOn('cleaned')];
  const hosts = [
    { id: 'same', owner: { uid: same.metadata.uid, isOurs: true } },
    { id: 'cleaned' },
    { id: 'free' },
    { id: 'taken', owner: { uid: randomUUID(), isOurs: false } },
  ];
  const provider = { type: { hosts: () => [] }, driver: { discover: async () => hosts } };
  expect(await findingsOnHosts(provider as never, [same, cleaned])).toEqual([
    { type: 'released', machine: cleaned },
    { type: 'marked', host: hosts[3] },
  ]);
});

describe('the differences after a restore', () => {
  const instanceOf = ({ metadata, footprint }: MachineRecord) => ({
    ...metadata,
    id: footprint.instance!.id,
    state: 'running',
  });

  /** Two providers on one account, of which each lists all the instances. Retention has removed every saga. */
  function compare(
    fleet: MachineRecord[],
    { unlisted = [] as MachineRecord[], running = fleet, hosts = [] as object[], isExport = false } = {},
  ) {
    const read = async (uid: string) => [...fleet, ...unlisted].find(({ metadata }) => metadata.uid === uid);
    const store = {
      fleet: { view: async () => ({ partly: () => ({ readable: fleet, unreadable: [] }) }) },
      machines: { hasSagas: async () => false, readByUid: read, read: (_: string, uid: string) => read(uid) },
      isOpen: async () => false,
    };
    const inventory = new Map(
      [...running, ...unlisted].map((each) => [each.metadata.uid, [instanceOf(each)]]),
    );
    const get = (name: string) => ({
      name,
      type: name === 'metal' ? { hosts: () => [] } : {},
      driver: { discover: async () => hosts },
      inventory: { next: async () => inventory },
      assertSameAccount: async () => {},
    });
    const providers = { get, byName: new Map(['metal', 'twin'].map((name) => [name, get(name)])) };
    const restore: Restore = { time: RESTORED!, isExport };
    return differencesAfter(
      restore,
      { ...store, clock: systemClock } as never,
      providers as never,
      async () => [],
      60_000,
    );
  }

  test("have no orphan for another provider's machine, or for one that lists do not show yet", async () => {
    expect(await compare([runningOn('a')], { unlisted: [runningOn('b')] })).toEqual([]);
  });

  test('have each maintenance that was under way, unless the records are of an export', async () => {
    const fleet = (['Draining', 'Drained', 'Rebooting', 'Uncordoning'] as const).map((state) => {
      const record = runningOn(state);
      record.status.maintenance = { state, by: 'admin', since: BEFORE! };
      return record;
    });
    expect((await compare(fleet)).map(({ name }) => name)).toEqual(['Draining', 'Rebooting', 'Uncordoning']);
    expect(await compare(fleet, { isExport: true })).toEqual([]);
  });

  test("say that a machine's protection has to end before its record can go", async () => {
    const machine = runningOn('a');
    machine.spec.protected = true;
    machine.footprint.clean = false;
    expect(await compare([machine], { running: [] })).toMatchObject([
      { name: 'a', message: expect.stringMatching(/is gone.*without spec.protected/) },
    ]);
  });

  test("have a machine's host that does not answer as unreadable, and no other such host", async () => {
    const machine = runningOn('silent');
    const silent = { state: 'stopped', detail: 'not answering', unreachable: true };
    const hosts = [
      { ...silent, id: 'silent', owner: { uid: machine.metadata.uid, isOurs: true } },
      { ...silent, id: 'quarantined', owner: { uid: randomUUID(), isOurs: true } },
      { ...silent, id: 'free' },
    ];
    expect(await compare([machine], { hosts })).toMatchObject([{ kind: 'provider', name: 'metal/silent' }]);
  });
});
