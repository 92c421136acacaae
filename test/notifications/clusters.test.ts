import { Changes } from '../../activities/notifications/changes';
import { workIn } from '../../model/notifications/endings';
import { problemsIn } from '../../model/notifications/problems';
import { receiverSettings } from '../../model/notifications/schema';
import type { Outbox } from '../../model/stored/notifications';

const [OLD, NEW] = ['v1.33.4', 'v1.34.1'];
const HORIZON = Date.parse('2030-01-02T00:00:00Z');

const cluster = (status: object, version = OLD, workerVersion = version) => ({
  metadata: { name: 'prod', uid: 'u' },
  spec: { version },
  managed: { workerVersion },
  status: { phase: 'Running', state: 'Ready', waitingFor: '', ...status },
});
const surveyOf = (record: object) => ({
  machines: [],
  pools: [],
  clusters: [record as never],
  claims: [],
  reports: [],
});
const at = (...versions: string[]) => ({
  version: versions.length === 1 ? versions[0] : undefined,
  versions: versions.map((version) => ({ version })),
});

/** What a receiver hears after each of these looks at the cluster. */
function heard(...records: object[]) {
  const outbox = { told: {}, horizon: HORIZON } as Outbox;
  return records.map((record) => {
    const changes = new Changes(outbox, receiverSettings.parse({ url: 'https://hooks.example' }), HORIZON);
    for (const work of workIn(surveyOf(record), HORIZON)) changes.addWork(work);
    for (const { key, told } of changes.list) outbox.told[key] = told!;
    return changes.list.flatMap(({ notification }) => notification?.type.split('.')[2] ?? []).join();
  });
}

test('a founding is no upgrade, and an upgrade is reported once, when its last machine runs the new version', () => {
  expect(
    heard(
      cluster({ waitingFor: 'Founding.' }),
      cluster(at(OLD)),
      cluster(at(OLD), NEW, OLD),
      cluster(at(OLD, NEW), NEW),
      cluster(at(NEW), NEW),
      cluster(at(NEW), NEW),
    ),
  ).toEqual(['', '', '', '', 'upgraded', '']);
});

test('an upgrade that was under way when the receiver was added is reported', () => {
  expect(heard(cluster(at(OLD, NEW), NEW), cluster(at(NEW), NEW))).toEqual(['', 'upgraded']);
});

test('each restore is reported when it ends, but none that had ended before the receiver was added', () => {
  const restore = (day: number, phase: string) => {
    const time = `2030-01-0${day}T12:00:00Z`;
    const finishedAt = phase === 'Running' ? undefined : time;
    return cluster({
      ...at(OLD),
      restore: { snapshot: 's', by: 'admin', message: '', phase, startedAt: time, finishedAt },
    });
  };
  expect(
    heard(
      restore(1, 'Succeeded'),
      restore(2, 'Running'),
      restore(2, 'Failed'),
      restore(3, 'Succeeded'),
      restore(3, 'Succeeded'),
    ),
  ).toEqual(['', '', 'notrestored', 'restored', '']);
});

test('a missed snapshot is a problem, with its cause', () => {
  const missed = cluster({ snapshotMissedAt: '2030-01-01T03:00:00Z', snapshotError: 'The disk is full.' });
  expect(problemsIn(surveyOf(missed))).toMatchObject([
    { type: 'tenure.cluster.snapshotmissed', message: expect.stringContaining('The disk is full.') },
  ]);
});
