import { randomUUID } from 'node:crypto';
import { asyncLocalStorage } from '@temporalio/activity';
import { withPauseGate } from '../../activities/pause/gate';
import { machineSpec } from '../../model/machine';
import { hasRestoredSettings, holdsUp, holdsUpAction, type Pause, PAUSED } from '../../model/pause';
import { newRecord } from '../../model/record';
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
  const store = { pause: { current }, machines: { holders: async () => [machine] } };
  const destroyInstance = jest.fn();
  const gated = withPauseGate(store as never, { destroyInstance });
  const context = { info: { workflowType: 'deleteMachine' }, sleep: async () => {} };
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
