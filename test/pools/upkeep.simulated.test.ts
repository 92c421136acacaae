import { applyChecked, checkAll } from '../../client/apply';
import { nextTime } from '../../model/schedule';
import { DAY, HOUR, kernel, MINUTE, SECOND } from '../simulation/kernel';
import { inClusterLab, manifest as manifestOf } from '../simulation/scenarios/cluster-lab';
import type { Tamper } from '../support/faulty-worker';
import { eventually, until } from '../support/waiting';

const lab = inClusterLab();
const PATIENCE = { timeoutMs: 10 * MINUTE };
const WORKER = { provider: 'cloud', cluster: 'prod', roles: ['worker'] };

/** A weekly window that opens in so many days, and is closed now. */
const windowIn = (days: number, duration = '4h') => [
  { schedule: `0 12 * * ${new Date(kernel.now + days * DAY).getUTCDay()}`, duration },
];
const opening = ([window]: ReturnType<typeof windowIn>) => nextTime(window!, kernel.now);
const iso = (time: number) => new Date(time).toISOString();

const apply = (replicas: number, fields?: object) => lab().applyPool('apps', 'worker', replicas, fields);
const settled = (name = 'apps') => lab().tenure.pools.waitUntilSettled(name, PATIENCE);
const status = async (name = 'apps') => (await lab().tenure.pools.get(name)).status;
const shows = (wanted: object, name = 'apps') =>
  eventually(async () => expect(await status(name)).toMatchObject(wanted), PATIENCE.timeoutMs);
const uids = (name = 'apps') =>
  lab()
    .machinesOf(name)
    .map(({ metadata }) => metadata.uid);
const hosts = (name = 'apps') =>
  lab()
    .machinesOf(name)
    .map((machine) => lab().hostOf(machine));
const kept = (before: string[], name = 'apps') => uids(name).filter((uid) => before.includes(uid)).length;

/** What `diff` says of a change to these fields. */
async function poolPreview(fields: object) {
  const { pools } = lab().tenure;
  const spec = { ...(await pools.get('apps')).spec, ...fields };
  return (await pools.put(manifestOf('Pool', 'apps', spec), { dryRun: true })).status.preview;
}

async function clusterPreview(fields: object) {
  const { clusters } = lab().tenure;
  const spec = { ...(await clusters.get('prod')).spec, ...fields };
  return (await clusters.put(manifestOf('Cluster', 'prod', spec), { dryRun: true })).status.preview;
}

async function skipTo(time: number) {
  kernel.skipsQuietTime = true;
  await kernel.sleep(time - kernel.now);
  kernel.skipsQuietTime = false;
}

async function withPool(replicas: number, fields?: object, servers = 1) {
  await lab().applyCluster();
  await lab().applyPool('control', 'server', servers);
  await apply(replicas, fields);
  await lab().untilCurrent();
  return uids();
}

function countPoolTasks() {
  const counted = { tasks: 0 };
  lab().world.tenure.temporal.on('task', ({ start }) => start.workflowId === 'pool/apps' && counted.tasks++);
  return counted;
}

describe('a window', () => {
  test('holds a rollout without a workflow task, while healing and scaling go on', async () => {
    const windows = windowIn(3);
    const before = await withPool(4, { windows });
    await lab().tenure.pools.rollout('apps', 'restart');
    expect((await settled()).status).toMatchObject({
      window: { waiting: ['rollout'], opensAt: iso(opening(windows)), isIdle: true },
      message: `4 of 4 machines ready. The rollout waits for the maintenance window that opens at ${iso(opening(windows))}.`,
    });
    expect(uids()).toEqual(before);

    lab().cloud.console.delete!(hosts()[0]!, 'person');
    await shows({ ready: 4, updated: 1, machines: 4 });
    await lab().tenure.pools.scale('apps', 3);
    await shows({ ready: 3, updated: 1, machines: 3, window: { isIdle: true } });

    const [counted, opensAt] = [countPoolTasks(), opening(windows)];
    await skipTo(opensAt - SECOND);
    expect([counted.tasks, kept(before)]).toEqual([0, 2]);
    await shows({ settled: true });
    expect(kept(before)).toBe(0);
  });

  test('that closes lets a drain finish, and begins no other', async () => {
    const windows = windowIn(1, '1m');
    const before = await withPool(3, { windows });
    for (const host of hosts()) lab().world.kubelets.get(host)!.runtime.isStuck = true;
    lab().cluster.workloads.add({ name: 'shop', replicas: 6 });
    await lab().tenure.pools.rollout('apps', 'restart');
    await skipTo(opening(windows) + 3 * MINUTE);
    expect(
      lab()
        .machinesOf('apps')
        .filter(({ deletion }) => deletion),
    ).toHaveLength(1);
    for (const kubelet of lab().world.kubelets.values()) {
      kubelet.runtime.isStuck = false;
      kubelet.wake();
    }
    await shows({ machines: 3, updated: 1, window: { isIdle: true } });
    expect(kept(before)).toBe(2);
  });

  test('that closes before a late request is sent refuses it, and the surge stays', async () => {
    const windows = windowIn(1, '1m');
    const before = await withPool(2, { windows });
    const closesAt = opening(windows) + MINUTE;
    const delay: Tamper = async (_, run, call) => {
      if (call!.activityType === 'deleteMembers' && kernel.now < closesAt) throw new Error('It is late.');
      return run();
    };
    lab().worker.tampers.set('pool/apps', Object.assign(delay, { takesSharedCalls: true }));
    await lab().tenure.pools.rollout('apps', 'restart');
    await skipTo(closesAt + MINUTE);
    await shows({ machines: 3, window: { isIdle: true } });
    expect(kept(before)).toBe(2);
  });

  test('is ignored after resume --now, by that rollout alone', async () => {
    const windows = windowIn(3);
    await withPool(2, { windows });
    await lab().tenure.pools.rollout('apps', 'restart');
    await lab().tenure.pools.rollout('apps', 'resume', { now: true });
    expect((await settled()).status.settled).toBe(true);
    expect(await poolPreview({ template: { ...WORKER, userData: '#cloud-config\n' } })).toMatchObject({
      destroy: 2,
      waitsUntil: iso(opening(windows)),
    });
    await lab().tenure.pools.rollout('apps', 'restart');
    expect((await settled()).status).toMatchObject({ updated: 0, window: { isIdle: true } });
  });

  test("of the cluster holds its pools' rollouts, until it is taken away", async () => {
    await withPool(1);
    const windows = windowIn(3);
    await lab().applyCluster({ windows });
    await lab().tenure.pools.rollout('apps', 'restart');
    expect((await settled()).status.window).toMatchObject({ opensAt: iso(opening(windows)) });
    expect(await clusterPreview({ windows: windowIn(4) })).toMatchObject({ destroy: 0 });
    expect(await clusterPreview({ windows: undefined })).toMatchObject({ create: 1, destroy: 1 });
    await lab().applyCluster();
    await shows({ settled: true });
  });

  test('of the cluster holds an upgrade, which is no failure, and one after resume --now does not wait', async () => {
    await withPool(1);
    const [windows, servers] = [windowIn(3), uids('control')];
    await lab().applyCluster({ windows, version: lab().version(34) });
    expect((await lab().tenure.clusters.waitUntilCurrent('prod', PATIENCE)).status).toMatchObject({
      waitingFor: `The upgrade to v1.34.1 waits for the maintenance window that opens at ${iso(opening(windows))}.`,
      version: 'v1.33.1',
    });
    expect(uids('control')).toEqual(servers);
    expect(await clusterPreview({ windows: undefined })).toMatchObject({ create: 2, destroy: 2 });
    await lab().tenure.pools.rollout('control', 'resume', { now: true });
    await kernel.sleep(SECOND);
    expect((await lab().status()).window).toBeUndefined();
    await shows({ window: { waiting: ['rollout'] } });
    expect(kept(servers, 'control')).toBe(0);
    await skipTo(opening(windows));
    await until(async () => (await lab().status()).version === 'v1.34.1', PATIENCE.timeoutMs);
  });

  test('holds a renewal only until the certificates are about to expire', async () => {
    await withPool(1);
    const [servers, began] = [uids('control'), kernel.now];
    const day = new Date(began - 2 * DAY);
    await lab().applyCluster({
      windows: [{ schedule: `0 12 ${day.getUTCDate()} ${day.getUTCMonth() + 1} *`, duration: '1h' }],
    });
    await skipTo(began + 350 * DAY);
    expect([kept(servers, 'control'), (await status('control')).window?.waiting]).toEqual([1, ['rollout']]);
    await skipTo(began + 352 * DAY);
    expect(kept(servers, 'control')).toBe(0);
  });

  test("that never meets the cluster's is refused on both, unless one apply moves both", async () => {
    const [early, late] = [windowIn(1), windowIn(2)];
    await withPool(0, { windows: early });
    await lab().applyCluster({ windows: early });
    const refusal = (words: string) => ({
      status: 400,
      errors: [{ field: 'spec.windows', message: expect.stringContaining(words) }],
    });
    await expect(apply(0, { windows: late })).rejects.toMatchObject(refusal('the cluster prod'));
    await expect(lab().applyCluster({ windows: late })).rejects.toMatchObject(refusal('the pool apps'));

    const { tenure } = lab();
    const both = [await tenure.clusters.get('prod'), await tenure.pools.get('apps')];
    const moved = (...windows: object[]) =>
      both.map(({ apiVersion, kind, metadata: { name }, spec }, index) => ({
        origin: name,
        manifest: { apiVersion, kind, metadata: { name }, spec: { ...spec, windows: windows[index] } },
      })) as never;
    await expect(checkAll(tenure, moved(late, early))).rejects.toThrow('never meet');
    await applyChecked(tenure, await checkAll(tenure, moved(late, late)), { announce() {} });
    expect((await tenure.pools.get('apps')).spec.windows).toEqual(late);
  });
});

test('maxAge shows in a dry run, wakes the pool once before its window, and takes the oldest first', async () => {
  await withPool(1);
  for (const replicas of [2, 3]) {
    await skipTo(kernel.now + 10 * HOUR);
    await apply(replicas);
    await settled();
  }
  const [before, windows] = [uids(), windowIn(3)];
  const spec = { replicas: 3, maxAge: '5h', windows, template: WORKER };
  const manifest = { apiVersion: 'tenure/v1', kind: 'Pool', metadata: { name: 'apps' }, spec } as never;
  expect((await lab().tenure.pools.put(manifest, { dryRun: true })).status.preview).toMatchObject({
    create: 2,
    destroy: 2,
    waitsUntil: iso(opening(windows)),
  });

  await apply(3, { maxAge: '30h', windows });
  await skipTo(kernel.now + 11 * HOUR);
  await shows({ window: { waiting: ['maxAge'] } });
  expect(await poolPreview({ maxSurge: 2 })).toMatchObject({ destroy: 0 });
  expect(await poolPreview({ windows: undefined })).toMatchObject({ create: 1, destroy: 1 });
  const counted = countPoolTasks();
  await skipTo(opening(windows) - SECOND);
  expect(counted.tasks).toBe(0);
  await until(() => kept(before) === 0, PATIENCE.timeoutMs);
  expect([...lab().world.records.deleted]).toEqual(before);
});

describe('a rolling reboot', () => {
  /** Returns the most hosts of the pool that have been off or cordoned at once. */
  function watchAbsences(name: string) {
    const seen = { most: 0 };
    const isAway = (host: ReturnType<typeof hosts>[number]) =>
      !host.isOn || lab().world.kubelets.get(host)!.node?.spec?.unschedulable;
    lab().world.on('hostStopped', () => (seen.most = Math.max(seen.most, hosts(name).filter(isAway).length)));
    return seen;
  }
  const boots = (name = 'apps') => hosts(name).map((host) => host.boots);

  test('reboots each machine once, within maxUnavailable, and one server at a time', async () => {
    await withPool(5, { maxUnavailable: 2 }, 3);
    await lab().applyPool('control', 'server', 3, { maxUnavailable: 3 });
    const [workers, servers] = [watchAbsences('apps'), watchAbsences('control')];
    for (const name of ['apps', 'control']) {
      await lab().tenure.pools.rollout(name, 'reboot');
      await settled(name);
    }
    expect([...boots(), ...boots('control')]).toEqual(Array(8).fill(2));
    expect([workers.most, servers.most]).toEqual([2, 1]);
  });

  test('waits for its window and for a pause, and leaves a cordon that it has found', async () => {
    const windows = windowIn(2);
    await withPool(2, { windows });
    const { name } = lab().machinesOf('apps')[0]!.metadata;
    lab().cluster.api.objects.patch('nodes', name, { spec: { unschedulable: true } });
    await lab().tenure.pools.rollout('apps', 'reboot');
    expect((await settled()).status).toMatchObject({ reboot: { left: 2 }, window: { waiting: ['reboot'] } });
    await lab().tenure.pools.rollout('apps', 'pause');
    await skipTo(opening(windows) + HOUR);
    await expect(settled()).rejects.toThrow('The rolling reboot is paused, with 2 machines left.');
    await lab().tenure.pools.rollout('apps', 'resume');
    await settled();
    expect(boots()).toEqual([2, 2]);
    expect(lab().cluster.api.objects.get('nodes', name)!.spec?.unschedulable).toBe(true);
  });

  test('stops at a machine that does not come back, until that is deleted', async () => {
    await withPool(4, { maxUnavailable: 2, template: { ...WORKER, timeouts: { create: '1m' } } });
    const away: ReturnType<typeof hosts> = [];
    lab().world.on('hostStopped', (host) => away.length < 2 && away.push(host) && host.cutOff(true));
    await lab().tenure.pools.rollout('apps', 'reboot');
    await expect(settled()).rejects.toThrow(/The rolling reboot has stopped at/);
    await shows({ reboot: { left: 2 } });
    const [lost, repaired] = away;
    repaired!.cutOff(false);
    await lab().tenure.machines.uncordon(repaired!.name);
    await skipTo(kernel.now + HOUR);
    expect([boots().sort(), (await status()).reboot?.stoppedAt]).toEqual([[1, 1, 2, 2], lost!.name]);
    await lab().tenure.machines.delete(lost!.name, { force: true });
    await shows({ settled: true });
    expect(boots().sort()).toEqual([1, 2, 2, 2]);
  });

  test('that a restore takes back reboots no machine twice, leaves no Node cordoned, and keeps to its limit and its window', async () => {
    const windows = windowIn(1);
    await withPool(3, { windows });
    const { tenure, world, cluster } = lab();
    cluster.workloads.add({ name: 'shop', replicas: 6, isGuarded: true });
    const absences = watchAbsences('apps');
    const cordoned = () => hosts().filter((host) => world.kubelets.get(host)!.node!.spec?.unschedulable);
    await tenure.pools.rollout('apps', 'reboot');
    await settled();
    const restore = lab().backUp();
    await skipTo(opening(windows) - SECOND);
    const second = await new Promise<string>((resolve) =>
      world.on('hostStopped', ({ name }) => boots().includes(2) && resolve(name)),
    );
    await restore();
    await skipTo(kernel.now + 5 * HOUR);
    expect(await tenure.installation.get()).toMatchObject({
      paused: true,
      differences: [{ name: second, message: expect.stringContaining('Its Node is cordoned') }],
    });

    await tenure.machines.uncordon(second);
    await until(async () => (await tenure.installation.get()).differences.length === 0);
    await tenure.installation.resume();
    await shows({ reboot: { left: 3 }, window: { isIdle: true } });
    expect(boots().sort()).toEqual([1, 2, 2]);
    await skipTo(opening(windows));
    await shows({ settled: true });
    expect([boots().sort(), absences.most, cordoned()]).toEqual([[2, 2, 2], 1, []]);

    await tenure.pools.rollout('apps', 'reboot');
    await tenure.pools.rollout('apps', 'resume', { now: true });
    await settled();
    expect(boots()).toEqual([3, 3, 3]);
  });

  test('that a restore takes back into a drain drains that Node again', async () => {
    await withPool(2);
    const { tenure, world, cluster } = lab();
    cluster.workloads.add({ name: 'shop', replicas: 6, isGuarded: true });
    const absences = watchAbsences('apps');
    const isCordoned = () => cluster.api.objects.list('nodes').some(({ spec }) => spec?.unschedulable);
    const backup = new Promise<() => Promise<void>>((resolve) => {
      const stop = cluster.api.objects.on('nodes', () => isCordoned() && (stop(), resolve(lab().backUp())));
    });
    await tenure.pools.rollout('apps', 'reboot');
    await settled();
    cluster.workloads.add({ name: 'later', replicas: 6 });
    await until(() => hosts().every((host) => world.kubelets.get(host)!.pods.some((pod) => pod.hasToLeave)));
    await (
      await backup
    )();
    expect((await tenure.installation.get()).differences).toMatchObject([
      { message: expect.stringContaining('Its reboot was under way') },
    ]);
    await tenure.installation.resume();
    await shows({ settled: true });
    expect([boots().sort(), absences.most, isCordoned()]).toEqual([[2, 3], 1, false]);
  });

  test('is refused where etcd would lose its quorum', async () => {
    await withPool(0);
    await expect(lab().tenure.pools.rollout('control', 'reboot')).rejects.toThrow('needs three etcd members');
  });
});

describe('a pool that heals by reboot', () => {
  const GENTLY = { healing: ['reboot', 'replace'], unhealthyAfter: { Ready: '20s', DiskPressure: '20s' } };

  async function withPatient(fields?: object) {
    const before = await withPool(3, { ...GENTLY, windows: windowIn(3), ...fields });
    const [host] = hosts();
    const kubelet = lab().world.kubelets.get(host!)!;
    return { before, host: host!, kubelet };
  }
  async function recovers(host: { boots: number }, boots: number) {
    await until(() => host.boots === boots, PATIENCE.timeoutMs);
    await settled();
  }

  test('reboots a hung machine, again after a long time, and replaces it if it falls ill again soon', async () => {
    const { before, host, kubelet } = await withPatient();
    kubelet.stop();
    await recovers(host, 2);
    await skipTo(kernel.now + 2 * HOUR);
    kubelet.stop();
    await recovers(host, 3);
    expect(uids()).toEqual(before);
    kubelet.setNotReady('PLEG is not healthy');
    await until(() => host.isDestroyed, PATIENCE.timeoutMs);
    expect(host.boots).toBe(3);
  });

  test('starts a VM that was switched off, also one that is in no cluster', async () => {
    const { before, host } = await withPatient();
    await lab().applyPool('plain', 'worker', 1, { ...GENTLY, template: { provider: 'cloud' } });
    await settled('plain');
    const [plain] = hosts('plain');
    for (const each of [host, plain!]) lab().cloud.console.stop(each, 'person');
    await recovers(host, 2);
    await until(() => plain!.isOn, PATIENCE.timeoutMs);
    expect(uids()).toEqual(before);
  });

  test.each([
    [['reboot', 'replace'], 2],
    [['reboot'], 3],
  ])('with %j keeps %i of 3 machines if a reboot does not help one', async (healing, left) => {
    const { before, host, kubelet } = await withPatient({ healing });
    lab().world.on('hostBooted', () => kubelet.setNotReady('PLEG is not healthy'));
    kubelet.setNotReady('PLEG is not healthy');
    await kernel.sleep(4 * MINUTE);
    // A disruption budget can hold the delete up.
    const staying = lab()
      .machinesOf('apps')
      .filter(({ metadata, deletion }) => before.includes(metadata.uid) && !deletion);
    expect([host.boots, staying.length]).toEqual([2, left]);
  });

  test('drains a Node that is Ready before it reboots it', async () => {
    const { host, kubelet } = await withPatient();
    lab().cluster.workloads.add({ name: 'shop', replicas: 6, isGuarded: true });
    const lostPods: unknown[] = [];
    lab().world.on('podLost', (pod) => pod.hasToLeave && lostPods.push(String(pod)));
    lab().world.on('hostBooted', () => (kubelet.problem = undefined));
    await until(() => kubelet.pods.some(({ hasToLeave }) => hasToLeave));
    Object.assign(kubelet, { problem: 'DiskPressure' }).report();
    await recovers(host, 2);
    expect([lostPods, kubelet.node!.spec?.unschedulable]).toEqual([[], undefined]);
  });

  test('is not held up by a pod without a controller, which a replacement would evict too', async () => {
    const { host, kubelet } = await withPatient();
    lab().cluster.workloads.runUnmanaged(kubelet.nodeName);
    lab().world.on('hostBooted', () => (kubelet.problem = undefined));
    Object.assign(kubelet, { problem: 'DiskPressure' }).report();
    await recovers(host, 2);
    expect(host.isDestroyed).toBe(false);
  });

  test('reboots nothing while more are unhealthy than maxUnhealthy allows', async () => {
    await withPatient({ maxUnhealthy: 1 });
    for (const host of hosts().slice(0, 2)) lab().world.kubelets.get(host)!.setNotReady('No network');
    await kernel.sleep(2 * MINUTE);
    expect(hosts().map(({ boots }) => boots)).toEqual([1, 1, 1]);
  });
});
