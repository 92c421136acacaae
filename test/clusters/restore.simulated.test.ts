// A managed cluster's restore from a snapshot. The checker also holds each test to the rules of checker/restores.ts.
import { dirname } from 'node:path';
import { isReady } from '../../kubernetes/objects';
import { RESTORE_STEPS } from '../../workflows/cluster/restore';
import { DAY, kernel, MINUTE } from '../simulation/kernel';
import { type ClusterLab, DISTRIBUTIONS, inClusterLab } from '../simulation/scenarios/cluster-lab';
import { HandMadeCluster } from '../simulation/scenarios/hand-made-cluster';
import { filesInMemory } from '../simulation/substitutes/files';
import { DISK_FULL, FolderStore } from '../simulation/substitutes/snapshot-folder';
import type { Host } from '../simulation/world/host';
import { eventually, gate, until } from '../support/waiting';

const PATIENCE = { timeoutMs: 20 * MINUTE };

const uidsOf = (lab: ClusterLab, pool: string) => lab.machinesOf(pool).map(({ metadata }) => metadata.uid);
const serversOf = (lab: ClusterLab) => lab.machinesOf('control').map((machine) => lab.hostOf(machine));
const restored = async (lab: ClusterLab, options?: object) =>
  (await lab.tenure.clusters.waitUntilRestored(await lab.tenure.clusters.restore('prod', options), PATIENCE))
    .status;

/** Takes a snapshot that has the ConfigMap `before`, and lacks `after`. */
async function snapshot(lab: ClusterLab) {
  const write = (name: string) =>
    lab.cluster.api.objects.create('configmaps', { metadata: { name, namespace: 'default' } });
  write('before');
  const { file } = await lab.tenure.clusters.snapshot('prod');
  write('after');
  return file;
}
const dataOf = (lab: ClusterLab) =>
  lab.cluster.api.objects.list('configmaps', 'default').map(({ metadata }) => metadata.name);

async function expectWhole(lab: ClusterLab) {
  await lab.untilCurrent();
  const names = [...lab.machinesOf('control'), ...lab.machinesOf('apps')].map(
    ({ metadata }) => metadata.name,
  );
  expect(
    lab.cluster.api.objects
      .list('nodes')
      .map(({ metadata }) => metadata.name)
      .sort(),
  ).toEqual(names.sort());
  expect([dataOf(lab), lab.plane.etcd.voters.length, lab.foundings]).toEqual([['before'], 3, 1]);
}

async function destroy(lab: ClusterLab, hosts: Host[]) {
  for (const host of hosts) lab.cloud.console.delete!(host, 'person');
  await until(() => hosts.every(({ isDestroyed }) => isDestroyed));
}

/** Holds an activity of the restore before it runs. */
function hold(lab: ClusterLab, name: string) {
  const [reached, resume] = [gate(), gate()];
  lab.worker.before.set(name, () => {
    reached.open();
    return resume.opened;
  });
  return { reached: reached.opened, resume: resume.open };
}

describe.each(DISTRIBUTIONS)('a restore of %s', (distribution) => {
  const current = inClusterLab(distribution);

  test('brings the cluster back after it has lost every control-plane host, and keeps its worker nodes', async () => {
    const lab = current();
    await lab.found();
    await snapshot(lab);
    const workers = uidsOf(lab, 'apps');
    await destroy(lab, serversOf(lab));

    expect((await restored(lab)).restore).not.toHaveProperty('savedAs');
    await expectWhole(lab);
    expect(uidsOf(lab, 'apps')).toEqual(workers);
  });

  test('works with ordinal names, which the snapshot has Nodes for', async () => {
    const lab = current();
    await lab.applyCluster();
    await lab.applyPool('control', 'server', 3, { naming: 'ordinal' });
    await lab.applyPool('apps', 'worker', 1);
    await lab.untilCurrent();
    await snapshot(lab);
    await restored(lab);
    await expectWhole(lab);
  });
});

describe('a restore', () => {
  const current = inClusterLab();
  let lab: ClusterLab;
  let file: string;
  beforeEach(async () => {
    lab = current();
    await lab.found({ keepSnapshots: 1 });
    file = await snapshot(lab);
  });

  test('says what will be lost, and a dry run changes nothing', async () => {
    const servers = lab.machinesOf('control').map(({ metadata }) => metadata.name);
    const { status } = await lab.tenure.clusters.restore('prod', { dryRun: true });
    expect(status.restorePreview).toMatchObject({ destroy: servers.sort(), unconfirmed: [] });
    expect(status.restorePreview!.losses[0]).toContain(status.snapshots![0]!.time);
    await expect(lab.tenure.clusters.restore('prod', { maxDestroy: 2 })).rejects.toThrow(
      'would destroy 3 machines',
    );
    expect((await lab.status()).restore).toBeUndefined();
  });

  test('saves the data of a member that has lost its quorum, and can be undone with that', async () => {
    await destroy(lab, serversOf(lab).slice(1));
    const { savedAs } = (await restored(lab)).restore!;
    await expectWhole(lab);

    const { restorePreview } = (await lab.tenure.clusters.restore('prod', { dryRun: true })).status;
    expect(restorePreview!.snapshot.reason).toBe('request');
    await restored(lab, { snapshot: savedAs });
    expect(dataOf(lab)).toEqual(['before', 'after']);
  });

  test('removes the Nodes of machines that have gone, fences again, and makes the Nodes that are newer', async () => {
    const [gone] = lab.machinesOf('apps');
    const [fenced, drained] = [await lab.create('fenced', 'worker'), await lab.create('drained', 'worker')];
    for (const machine of [fenced, drained]) await lab.shows(machine, { phase: 'Running' });
    const kubelet = lab.world.kubelets.get(lab.hostOf(fenced))!;
    lab.cloud.console.protect!(lab.hostOf(fenced), true);
    await lab.deleted(fenced, { force: true, abandon: true });
    await lab.tenure.machines.maintain('drained', 'drain');
    await lab.shows(drained, { maintenance: { state: 'Drained' } });
    await lab.deleted(gone as never);
    await lab.untilCurrent();
    const workers = uidsOf(lab, 'apps');

    await restored(lab);
    const nodes = lab.cluster.api.objects;
    expect(nodes.get('nodes', gone!.metadata.name)).toBeUndefined();
    expect(kubelet.refusalOfNewNode()).toContain('Tenure has removed this host');
    expect(nodes.get('nodes', 'drained')!.spec!.unschedulable).toBe(true);
    await eventually(() =>
      expect(isReady(nodes.get('nodes', lab.machinesOf('apps')[0]!.metadata.name)!)).toBe(true),
    );
    await lab.untilCurrent();
    expect(uidsOf(lab, 'apps')).toEqual(workers);
  });

  test.each(['verifySnapshot', 'savePresentState'])(
    'that is cancelled in %s leaves the cluster as it was',
    async (step) => {
      const [servers, held] = [uidsOf(lab, 'control'), hold(lab, step)];
      const begun = await lab.tenure.clusters.restore('prod');
      await held.reached;
      await lab.tenure.clusters.cancelRestore('prod');
      held.resume();
      await expect(lab.tenure.clusters.waitUntilRestored(begun)).rejects.toThrow('was cancelled');
      await kernel.sleep(MINUTE);
      await lab.untilCurrent();
      expect([uidsOf(lab, 'control'), dataOf(lab)]).toEqual([servers, ['before', 'after']]);
    },
  );

  test('cannot be cancelled after the point of no return', async () => {
    const held = hold(lab, 'stopControlPlane');
    const begun = await lab.tenure.clusters.restore('prod');
    await held.reached;
    await expect(lab.tenure.clusters.cancelRestore('prod')).rejects.toThrow('too late');
    held.resume();
    await lab.tenure.clusters.waitUntilRestored(begun, PATIENCE);
  });

  test('survives a kill of every process in each step', async () => {
    const { tenure } = lab.world;
    const steps = [
      ...RESTORE_STEPS.map(({ name }) => name),
      'handOverSnapshot',
      'repairCluster',
      'finishFounding',
    ];
    const begun = new Set<string>();
    tenure.temporal.on('task', ({ activities }) =>
      activities.forEach(({ type }) => steps.includes(type) && begun.add(type)),
    );
    await lab.worker.stop();
    await tenure.start('worker');

    const restore = await lab.tenure.clusters.restore('prod');
    for (let seen = 0; seen < steps.length;) {
      while (begun.size === seen) await kernel.sleep(5);
      // This is about as long as the step's first calls take.
      await kernel.sleep(20);
      seen = begun.size;
      for (const service of tenure.services) service.kill();
      await Promise.all([tenure.start('api'), tenure.start('worker')]);
    }
    await lab.tenure.clusters.waitUntilRestored(restore, PATIENCE);
    await expectWhole(lab);
  });

  test('starts no new etcd while an old host may run, until a person says that it is off', async () => {
    const [host] = serversOf(lab);
    lab.cloud.console.protect!(host!, true);
    const begun = await lab.tenure.clusters.restore('prod');
    const stuck = await until(() =>
      lab
        .machinesOf('control')
        .find(({ metadata, deletion }) => deletion && metadata.uid === host!.tags!.uid),
    );
    await lab.deleted(stuck as never, { abandon: true });
    const waiting = () => lab.tenure.clusters.waitUntilRestored(begun, PATIENCE);
    await expect(waiting()).rejects.toThrow(`An old etcd member still answers at ${host!.addresses[0]}`);
    host!.cutOff(true);
    await eventually(() =>
      expect(waiting()).rejects.toThrow(/cannot confirm that control-\w+ is off.*--assume-off/),
    );
    await kernel.sleep(MINUTE);
    expect((await lab.status()).restore!.step).toBe('stopControlPlane');

    host!.powerOff('person');
    await restored(lab, { assumeOff: true });
    await expectWhole(lab);
    expect(lab.world.kubelets.get(host!)!.refusalOfNewNode()).toContain('Tenure has removed this host');
  });

  test('passes from a first machine that fails to the next', async () => {
    lab.world.controlPlanes.flaw = 'wrongKubelet';
    const begun = await lab.tenure.clusters.restore('prod');
    await expect(lab.tenure.clusters.waitUntilRestored(begun, PATIENCE)).rejects.toThrow(
      'has the kubelet v1.30.0',
    );
    lab.world.controlPlanes.flaw = undefined;
    await until(async () => (await lab.status()).restore!.phase === 'Succeeded', PATIENCE.timeoutMs);
    await expectWhole(lab);
  });

  test('does not wait out the back-off that its pool has from the old control plane', async () => {
    lab.world.controlPlanes.flaw = 'fails';
    await lab.deleted(lab.machinesOf('control')[0] as never);
    await until(
      () => lab.world.records.pools.get('control')!.status.message.includes('failed 7 times'),
      PATIENCE.timeoutMs,
    );
    lab.world.controlPlanes.flaw = undefined;
    const began = kernel.now;
    await restored(lab);
    expect(kernel.now - began).toBeLessThan(3 * MINUTE);
  });

  test('does not begin again if it is asked for again, unless its new control plane is lost too', async () => {
    const begun = await lab.tenure.clusters.restore('prod', { assumeOff: true });
    const { status } = await lab.tenure.clusters.restore('prod', { dryRun: true });
    expect(status.restorePreview).toMatchObject({
      destroy: [],
      losses: [expect.stringContaining('under way')],
    });
    await until(async () => (await lab.status()).restore!.step === 'growControlPlane', PATIENCE.timeoutMs);
    expect((await lab.tenure.clusters.restore('prod')).status.restore!.startedAt).toBe(
      begun.status.restore!.startedAt,
    );

    await destroy(lab, serversOf(lab).filter(Boolean));
    await expect(lab.tenure.clusters.waitUntilRestored(begun, PATIENCE)).rejects.toThrow(
      'ask for the restore again',
    );
    await restored(lab, { assumeOff: true });
    await expectWhole(lab);
  });

  test('that takes the place of one past its point of no return is past its own', async () => {
    const [older] = await lab.tenure.clusters.snapshots('prod');
    const first = hold(lab, 'handOverSnapshot');
    await lab.tenure.clusters.restore('prod');
    await first.reached;
    const { savedAs } = (await lab.status()).restore!;
    const { status } = await lab.tenure.clusters.restore('prod', { snapshot: savedAs, dryRun: true });
    expect(status.restorePreview!.losses.join()).toContain(`takes the place of the restore of ${older!.id}`);

    const second = hold(lab, 'verifySnapshot');
    const begun = await lab.tenure.clusters.restore('prod', { snapshot: savedAs });
    await expect(lab.tenure.clusters.cancelRestore('prod')).rejects.toThrow('too late');
    for (const held of [second, first]) held.resume();
    await lab.tenure.clusters.waitUntilRestored(begun, PATIENCE);
    expect(dataOf(lab)).toEqual(['before', 'after']);
  });

  test('says that it needs a person while the disk is full, and while its pool is scaled to nothing', async () => {
    const full = `${dirname(dirname(file))}/${DISK_FULL}`;
    filesInMemory.set(full, '');
    const begun = await lab.tenure.clusters.restore('prod');
    const waiting = () => lab.tenure.clusters.waitUntilRestored(begun, { timeoutMs: 2 * MINUTE });
    await expect(waiting()).rejects.toThrow(/is waiting.*cannot save the present state: ENOSPC/);

    const held = hold(lab, 'stopControlPlane');
    filesInMemory.delete(full);
    await held.reached;
    await lab.tenure.pools.scale('control', 0);
    held.resume();
    await expect(waiting()).rejects.toThrow(/is waiting.*scale it up/);
    await lab.tenure.pools.scale('control', 3);
    await eventually(waiting, PATIENCE.timeoutMs);
    await expectWhole(lab);
  });

  test.each(['before', 'during'])(
    'starts with the old version if an upgrade that cannot work is taken back %s it',
    async (when) => {
      const { controlPlanes } = lab.world;
      lab.world.on('userDataStarted', ({ tags }) => {
        const { version } = lab.world.records.machines.get(tags!.uid)!.status;
        controlPlanes.flaw = version === lab.version(34) ? 'wrongKubelet' : undefined;
      });
      await lab.applyCluster({ version: lab.version(34) });
      await expect(lab.tenure.clusters.waitUntilCurrent('prod')).rejects.toThrow('has the kubelet');
      await destroy(lab, serversOf(lab).slice(0, 3));

      if (when === 'during') {
        await expect(restored(lab, { assumeOff: true })).rejects.toThrow('has the kubelet');
      }
      await lab.applyCluster();
      if (when === 'before') await restored(lab, { assumeOff: true });
      await until(async () => (await lab.status()).restore!.phase === 'Succeeded', PATIENCE.timeoutMs);
      await lab.untilCurrent();
      expect((await lab.status()).versions).toEqual([
        { version: lab.version(33), controlPlane: 3, workers: 1 },
      ]);
    },
  );

  test('is refused while the platform is down, which would leave it past its point of no return', async () => {
    lab.cloud.link.set('refusing');
    await expect(lab.tenure.clusters.restore('prod')).rejects.toThrow(
      /cannot confirm that control-.* is off/,
    );
    expect((await lab.status()).restore).toBeUndefined();
  });

  test('is refused for a snapshot that is missing, cut off or foreign, and for a protected control plane', async () => {
    const [text, servers] = [filesInMemory.get(file)!, uidsOf(lab, 'control')];
    const { uid } = (await lab.tenure.clusters.get('prod')).metadata;
    const refuses = (words: string, options?: object) =>
      expect(lab.tenure.clusters.restore('prod', options)).rejects.toThrow(words);
    await refuses('no snapshot 20200101T000000.000Z', { snapshot: '20200101T000000.000Z' });
    filesInMemory.set(file, text.slice(0, -20));
    await refuses('cut off');
    filesInMemory.set(file, text.replace(uid, 'another'));
    await refuses('It is of another cluster');
    filesInMemory.set(file, text);
    await lab.shows(await lab.create('guarded', 'server', { protected: true }), { phase: 'Running' });
    await eventually(() => refuses('guarded is protected', { dryRun: true }));
    expect([(await lab.status()).restore, uidsOf(lab, 'control')]).toEqual([undefined, servers]);
  });

  test('fails before it has changed anything if its snapshot is damaged after the request', async () => {
    const [servers, held] = [uidsOf(lab, 'control'), hold(lab, 'verifySnapshot')];
    const begun = await lab.tenure.clusters.restore('prod');
    filesInMemory.set(file, filesInMemory.get(file)!.slice(0, -20));
    held.resume();
    await expect(lab.tenure.clusters.waitUntilRestored(begun)).rejects.toThrow(
      /has failed.*cut off.*not been changed/,
    );
    await lab.untilCurrent();
    expect(uidsOf(lab, 'control')).toEqual(servers);
  });

  describe('that is accepted while a newer snapshot prunes the older ones', () => {
    afterEach(() => jest.restoreAllMocks());

    /** Takes a snapshot whose first removal lands a minute late, and returns once that is on its way. */
    async function pruneSlowly() {
      const begun = gate();
      jest.spyOn(FolderStore.prototype, 'remove').mockImplementationOnce(async () => {
        begun.open();
        await kernel.sleep(MINUTE);
        filesInMemory.delete(file);
      });
      void lab.tenure.clusters.snapshot('prod').catch(() => {});
      await begun.opened;
      return lab.tenure.clusters.snapshots('prod');
    }

    test('destroys nothing for a snapshot whose removal has begun', async () => {
      const [servers, [oldest]] = [uidsOf(lab, 'control'), await pruneSlowly()];
      // Even a restore that is slow from here on would have passed its point of no return.
      hold(lab, 'handOverSnapshot');
      await expect(restored(lab, { snapshot: oldest!.id })).rejects.toThrow(/has failed.*not been changed/);
      expect(uidsOf(lab, 'control')).toEqual(servers);
    });

    test('keeps a snapshot whose removal has not begun', async () => {
      await lab.applyCluster({ keepSnapshots: 2 });
      const second = await lab.tenure.clusters.snapshot('prod');
      await lab.applyCluster({ keepSnapshots: 1 });
      const [, next] = await pruneSlowly();
      await restored(lab, { snapshot: next!.id });
      await until(() => !filesInMemory.has(file), PATIENCE.timeoutMs);
      expect(filesInMemory.has(second.file)).toBe(true);
    });
  });

  test('is never begun by Tenure itself, which says what to do', async () => {
    await destroy(lab, serversOf(lab));
    kernel.skipsQuietTime = true;
    await kernel.sleep(2 * DAY);
    kernel.skipsQuietTime = false;
    await until(async () => (await lab.status()).snapshotMissedAt, PATIENCE.timeoutMs);
    expect((await lab.status()).waitingFor).toContain('tenure restore cluster');
    expect((await lab.status()).restore).toBeUndefined();
  });

  test('brings back a cluster that has been deleted, with its keys and its control-plane pool', async () => {
    const { metadata } = await lab.tenure.clusters.get('prod');
    await lab.deleteCluster();
    await restored(lab);
    expect((await lab.tenure.clusters.get('prod')).metadata.uid).toBe(metadata.uid);
    expect([dataOf(lab), lab.plane.etcd.voters.length]).toEqual([['before', 'after'], 3]);
  });
});

describe('a cluster that was taken over, and is brought back from the snapshot before an upgrade', () => {
  const current = inClusterLab();

  test("is not upgraded unasked, and keeps its control plane when its pool's first file is applied", async () => {
    const lab = current();
    const prod = new HandMadeCluster(lab, { servers: 3, workers: 0 });
    await prod.takeOver();
    await lab.tenure.pools.rollout('control', 'pause');
    await prod.apply({ version: prod.next });
    const [{ id }] = await until(async () => {
      const all = await lab.tenure.clusters.snapshots('prod');
      return all.length > 0 && (all as [{ id: string }]);
    });
    await lab.deleteCluster();

    await restored(lab, { snapshot: id });
    const servers = uidsOf(lab, 'control');
    await prod.applyPool('control');
    await kernel.sleep(2 * MINUTE);
    expect([uidsOf(lab, 'control'), prod.kubeletVersions]).toEqual([servers, Array(3).fill(prod.version)]);
  });
});
