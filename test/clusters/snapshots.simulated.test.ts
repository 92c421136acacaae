// When a managed cluster takes its snapshots, and how one that is missed or has failed shows.
import { idAt } from '../../io/snapshots/catalog';
import { TenureError } from '../../model/problem';
import { machine } from '../../store/stored/definitions';
import { DAY, HOUR, kernel, MINUTE } from '../simulation/kernel';
import { inClusterLab, manifest } from '../simulation/scenarios/cluster-lab';
import { HandMadeCluster } from '../simulation/scenarios/hand-made-cluster';
import { ADMIN_TOKEN } from '../simulation/service';
import { filesInMemory, MEMORY } from '../simulation/substitutes/files';
import { request } from '../simulation/substitutes/http';
import { BAD_SECTOR, DISK_FULL } from '../simulation/substitutes/snapshot-folder';
import { encode } from '../simulation/temporal/payloads';
import { OTHER_STORE } from '../simulation/world';
import { until } from '../support/waiting';

const current = inClusterLab();
const FULL = `${MEMORY}/${OTHER_STORE}/${DISK_FULL}`;
const listed = () => current().tenure.clusters.snapshots('prod');

async function pass(ms: number) {
  kernel.skipsQuietTime = true;
  await kernel.sleep(ms);
  kernel.skipsQuietTime = false;
  await kernel.sleep(10_000);
}

async function metric(name: string) {
  const headers = { authorization: `Bearer ${ADMIN_TOKEN}` };
  const { body } = await request(`${current().world.tenure.url}/metrics`, {
    headers,
    signal: AbortSignal.timeout(10_000),
  });
  return Number(
    new RegExp(`^tenure_cluster_${name}\\{cluster="prod"\\} (.*)`, 'm').exec(await body.text())![1],
  );
}

test('a cluster takes a snapshot a day after the last, unless that is turned off', async () => {
  const lab = current();
  await lab.found();
  await pass(DAY - HOUR);
  expect(await listed()).toEqual([]);
  await pass(2 * HOUR);
  expect(await listed()).toMatchObject([{ reason: 'schedule' }]);

  await lab.applyCluster({ snapshots: { schedule: 'never' } });
  await pass(3 * DAY);
  expect([(await listed()).length, (await lab.status()).nextSnapshotAt]).toEqual([1, undefined]);
});

test('a schedule has its time zone, and a store must be one of the configuration', async () => {
  const lab = current();
  await lab.found({ snapshots: { schedule: '30 3 * * *', timeZone: 'Asia/Tokyo' } });
  expect((await lab.status()).nextSnapshotAt).toMatch(/T18:30:00/);
  await expect(lab.applyCluster({ snapshots: { store: 'nowhere' } })).rejects.toThrow(
    `which are ${OTHER_STORE}`,
  );
  await expect(lab.applyCluster({ snapshots: { schedule: 'daily' } })).rejects.toThrow('cron schedule');
});

test('a store that fails shows in the status and the metrics, and costs no good snapshot', async () => {
  const lab = current();
  await lab.found({ snapshots: { store: OTHER_STORE }, keepSnapshots: 1 });
  const good = await lab.tenure.clusters.snapshot('prod');
  filesInMemory.set(FULL, '');
  await pass(DAY + 2 * HOUR);
  const due = new Date(Date.parse(good.time) + DAY).toISOString();
  expect(await lab.status()).toMatchObject({
    snapshotError: expect.stringContaining('ENOSPC'),
    snapshotMissedAt: due,
  });
  expect([await metric('snapshot_failed'), (await metric('snapshot_overdue_seconds')) > 3_600]).toEqual([
    1,
    true,
  ]);
  expect(await listed()).toMatchObject([{ time: good.time }]);

  filesInMemory.delete(FULL);
  await pass(2 * HOUR);
  const { snapshotError, snapshotMissedAt } = await lab.status();
  expect([snapshotError, snapshotMissedAt, await metric('snapshot_failed')]).toEqual([
    undefined,
    undefined,
    0,
  ]);
  expect(await listed()).toMatchObject([{ reason: 'schedule' }]);
});

test('a file that cannot be read stands in the way of no other snapshot, and of no restore but its own', async () => {
  const lab = current();
  const { clusters } = lab.tenure;
  await lab.found();
  filesInMemory.set((await clusters.snapshot('prod')).file, BAD_SECTOR);
  await expect(clusters.restore('prod')).rejects.toThrow(/cannot be restored. EIO/);

  await clusters.snapshot('prod');
  const [bad, good] = await listed();
  const { restorePreview } = (await clusters.restore('prod', { dryRun: true })).status;
  expect(restorePreview!.snapshot).toEqual(good);
  await expect(clusters.downloadSnapshot('prod', bad!.id).next()).rejects.toThrow('EIO');
});

test('a snapshot that is dated in the future does not pass for the newest', async () => {
  const lab = current();
  const { clusters } = lab.tenure;
  await lab.found();
  const { file } = await clusters.snapshot('prod');
  const [{ id }] = (await listed()) as [{ id: string }];
  const future = idAt(kernel.now + 365 * DAY);
  filesInMemory.set(file.replace(id, future), filesInMemory.get(file)!.replaceAll(id, future));
  filesInMemory.delete(file);
  await expect(clusters.restore('prod', { dryRun: true })).rejects.toThrow('dated in the future');

  await clusters.snapshot('prod');
  const [newest] = await listed();
  const chosen = async (snapshot?: string) =>
    (await clusters.restore('prod', { snapshot, dryRun: true })).status.restorePreview!.snapshot.id;
  expect([await chosen(), await chosen(future)]).toEqual([newest!.id, future]);
  await until(
    async () => (await metric('last_snapshot_timestamp_seconds')) === Date.parse(newest!.time) / 1_000,
  );
});

test('a machine outside the cluster whose record cannot be read holds no snapshot up', async () => {
  const lab = current();
  await lab.found();
  const other = await lab.tenure.machines.create(manifest('Machine', 'other', { provider: 'cloud' }));
  await lab.shows(other, { phase: 'Running' });
  // The simulation checks only some reads against their schemas.
  const read = machine.read.bind(machine);
  const spy = jest.spyOn(machine, 'read').mockImplementation((run) => {
    if (JSON.stringify(run.memo).includes('damaged')) throw new TenureError(503, 'It cannot be read.');
    return read(run);
  });
  try {
    const { temporal } = lab.world.tenure;
    temporal.visibility.put({ ...temporal.get('machine/other'), memo: { machines: encode(['damaged']) } });
    await expect(lab.tenure.machines.list()).rejects.toThrow('other exists, but cannot be listed');
    await kernel.sleep(MINUTE);
    await lab.tenure.clusters.snapshot('prod', { timeoutMs: MINUTE });
  } finally {
    spy.mockRestore();
  }
});

test('a snapshot that fails shows in the metrics of a cluster that was taken over, too', async () => {
  const lab = current();
  const prod = new HandMadeCluster(lab, { servers: 1, workers: 0 });
  await prod.takeOver();
  await prod.apply({ version: prod.version, snapshots: { store: OTHER_STORE } });
  filesInMemory.set(FULL, '');
  await expect(lab.tenure.clusters.snapshot('prod')).rejects.toThrow('ENOSPC');
  await until(async () => (await metric('snapshot_failed')) === 1);
});

test('a store that fails holds an upgrade up, and sends the snapshot before a delete to snapshotsDir', async () => {
  const [lab, snapshots] = [current(), { store: OTHER_STORE }];
  await lab.found({ snapshots });
  filesInMemory.set(FULL, '');
  await lab.applyCluster({ snapshots, version: lab.version(34) });
  await until(async () => /cannot begin the upgrade: ENOSPC/.test((await lab.status()).waitingFor));
  expect(await lab.status()).toMatchObject({ version: lab.version(33), snapshotError: expect.any(String) });

  await lab.deleteCluster();
  expect(await listed()).toMatchObject([{ reason: 'delete' }]);
});

test('an earlier snapshot does not pass for one whose request a restore has forgotten', async () => {
  const lab = current();
  await lab.found();
  await lab.tenure.clusters.snapshot('prod');
  const restore = lab.backUp();
  for (const { host } of lab.plane.servers) host.cutOff(true);

  const answer = lab.tenure.clusters.snapshot('prod').catch((error: Error) => error.message);
  await until(async () => (await lab.status()).snapshotPending);
  await restore();
  expect(await answer).toContain('restored from a backup meanwhile');
});
