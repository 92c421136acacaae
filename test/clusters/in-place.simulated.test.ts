// Upgrading bare-metal hosts where they stand, in a cluster whose keys Tenure has fetched from them.
import { DAY, kernel, MINUTE } from '../simulation/kernel';
import {
  type ClusterLab,
  DISTRIBUTIONS,
  inClusterLab,
  manifest,
  PATIENCE,
} from '../simulation/scenarios/cluster-lab';
import { HandMadeCluster, INSTALL } from '../simulation/scenarios/hand-made-cluster';
import { BREAKING_INSTALL, FAILING_INSTALL } from '../simulation/world/platforms/bare-metal/jobs';
import { eventually, until } from '../support/waiting';

/** From now on, notes the beginning and the end of each host's script, by its role, and the pods that a drain has left. */
function followUpgrades({ world }: ClusterLab) {
  const events: string[] = [];
  world.on('hostUpgrading', (host) => {
    const { isServer, pods } = world.kubelets.get(host)!;
    events.push(
      `${isServer ? 'server' : 'worker'}${pods.some(({ hasToLeave }) => hasToLeave) ? ' with pods' : ''}`,
    );
  });
  world.on('hostUpgradeEnded', () => events.push('ends'));
  return events;
}
const inTurn = (...hosts: string[]) => hosts.flatMap((host) => [host, 'ends']);
const cordoned = ({ cluster }: ClusterLab) =>
  cluster.api.objects
    .list('nodes')
    .flatMap(({ metadata, spec }) => (spec?.unschedulable ? metadata.name : []));

describe.each(DISTRIBUTIONS)('a cluster of %s on bare metal', (distribution) => {
  const current = inClusterLab(distribution, { withRacks: true });

  test('is upgraded one drained host at a time, control plane first, and keeps its machines and its API', async () => {
    const lab = current();
    const prod = new HandMadeCluster(lab, { servers: 3, workers: 2 });
    lab.cluster.workloads.add({ name: 'web', replicas: 2, isGuarded: true });
    await prod.takeOver();
    const [adopted, events] = [prod.uids, followUpgrades(lab)];
    let outages = 0;
    lab.plane.on('changed', () => (outages += Number(!lab.cluster.api.isServing)));
    const { status } = await prod.apply({ version: prod.next }, { dryRun: true });
    expect(status.preview).toMatchObject({ create: 0, edit: 5, destroy: 0 });

    await prod.upgradeTo(prod.next);
    await lab.untilCurrent();
    expect(events).toEqual(inTurn('server', 'server', 'server', 'worker', 'worker'));
    expect([prod.uids, prod.kubeletVersions]).toEqual([adopted, Array(5).fill(prod.next)]);
    expect([outages, cordoned(lab)]).toEqual([0, []]);

    // The machines now have their pool's revision, so they do not need inPlace to stay.
    await prod.applyPool('apps', { inPlace: undefined });
    await kernel.sleep(MINUTE);
    expect(prod.uids).toEqual(adopted);
  });

  test('of one host is upgraded, whatever its disruption budgets say', async () => {
    const lab = current();
    const prod = new HandMadeCluster(lab, { servers: 1, workers: 0 });
    await prod.takeOver();
    lab.cluster.api.objects.patch('nodes', 'prod-server-1', { spec: { taints: [] } });
    lab.cluster.workloads.add({ name: 'web', replicas: 2, isGuarded: true });
    await until(() => [...lab.cluster.kubelets.values()][0]!.pods.some(({ hasToLeave }) => hasToLeave));
    await prod.upgradeTo(prod.next);
    await lab.untilCurrent();
    expect([prod.kubeletVersions, cordoned(lab)]).toEqual([[prod.next], []]);
  });
});

describe('an upgrade in place', () => {
  const current = inClusterLab('kubeadm', { withRacks: true });

  test('stops at a failure, keeps that host drained, shows the output, and goes on when it is corrected', async () => {
    const lab = current();
    const prod = new HandMadeCluster(lab, { servers: 1, workers: 3 });
    await prod.takeOver();
    const events = followUpgrades(lab);
    await prod.applyPool('apps', { inPlace: { install: FAILING_INSTALL }, maxUnavailable: 3 });
    await expect(prod.upgradeTo(prod.next)).rejects.toThrow(
      /stays drained.*status 100.*Unable to locate package/,
    );
    await kernel.sleep(10 * MINUTE);

    const name = (await lab.tenure.pools.get('apps')).status.failedUpgrade!;
    expect([events, cordoned(lab)]).toEqual([inTurn('server', 'worker'), [name]]);
    expect((await lab.tenure.machines.get(name)).status).toMatchObject({
      phase: 'Running',
      version: prod.version,
      maintenance: { state: 'Drained', log: 'E: Unable to locate package no-such-package\n' },
    });
    const retried = await lab.tenure.machines.maintain(name, 'upgrade');
    await expect(lab.tenure.machines.waitForMaintenance(retried)).rejects.toThrow('Unable to locate package');

    await prod.applyPool('apps');
    await eventually(() => lab.untilCurrent(), PATIENCE.timeoutMs);
    expect([prod.kubeletVersions, cordoned(lab)]).toEqual([Array(4).fill(prod.next), []]);
    await expect(lab.tenure.machines.maintain(name, 'upgrade')).rejects.toThrow(
      'has no upgrade to try again',
    );
  });

  test('can be tried again after it has stopped the only API server', async () => {
    const lab = current();
    const prod = new HandMadeCluster(lab, { servers: 1, workers: 1 });
    await prod.takeOver();
    await prod.applyPool('control', { inPlace: { install: BREAKING_INSTALL } });
    await prod.apply({ version: prod.next });
    await until(
      async () => Boolean((await lab.tenure.pools.get('control')).status.failedUpgrade),
      PATIENCE.timeoutMs,
    );
    expect(lab.cluster.api.isServing).toBe(false);

    await prod.applyPool('control');
    await eventually(() => lab.untilCurrent(), PATIENCE.timeoutMs);
    expect(prod.kubeletVersions).toEqual([prod.next, prod.next]);
  });

  test('can be tried again while the endpoint is down, but only if etcd can do without the host', async () => {
    const lab = current();
    const prod = new HandMadeCluster(lab, { servers: 3, workers: 0 });
    await prod.takeOver();
    await prod.applyPool('control', { inPlace: { install: BREAKING_INSTALL } });
    await expect(prod.upgradeTo(prod.next)).rejects.toThrow('stays drained');
    const { failedUpgrade } = (await lab.tenure.pools.get('control')).status;
    const other = lab.hostOf(
      lab.machinesOf('control').find(({ metadata }) => metadata.name !== failedUpgrade)!,
    );
    const [events, { link }] = [followUpgrades(lab), lab.cluster.api];
    // The endpoint leads only to the host whose API server has stopped.
    link.set('refusing');
    lab.world.on('hostUpgradeEnded', () => link.set('up'));

    other.cutOff(true);
    await prod.applyPool('control');
    await kernel.sleep(MINUTE);
    expect(events).toEqual([]);
    other.cutOff(false);
    await until(() => events.length > 0, PATIENCE.timeoutMs);
    await eventually(() => lab.tenure.clusters.waitUntilCurrent('prod', PATIENCE), PATIENCE.timeoutMs);
    expect(prod.kubeletVersions).toEqual(Array(3).fill(prod.next));
  });

  test('is taken back while its first host waits for the drain, and nothing runs there', async () => {
    const lab = current();
    const prod = new HandMadeCluster(lab, { servers: 1, workers: 1 });
    await prod.takeOver();
    const events = followUpgrades(lab);
    lab.cluster.workloads.runUnmanaged('prod-server-1');
    await prod.apply({ version: prod.next });
    await lab.shows(lab.machinesOf('control')[0] as never, { waitingFor: expect.stringContaining('debug-') });

    await prod.apply({ version: prod.version });
    await lab.tenure.machines.waitForMaintenance(
      await lab.tenure.machines.maintain('prod-server-1', 'uncordon'),
    );
    await lab.untilCurrent();
    expect([events, cordoned(lab)]).toEqual([[], []]);
  });

  test('is not taken back once a host has the new version, and then leaves the worker nodes alone', async () => {
    const lab = current();
    const prod = new HandMadeCluster(lab, { servers: 1, workers: 1 });
    await prod.takeOver();
    const [events, server] = [followUpgrades(lab), lab.machinesOf('control')[0]!];
    const host = lab.hostOf(server);
    const { template } = (await lab.tenure.pools.get('control')).spec;
    await prod.applyPool('control', { template: { ...template, timeouts: { create: '1m' } } });
    await until(() => lab.machinesOf('control')[0]!.spec.timeouts.create === '1m');
    await prod.apply({ version: prod.next });
    // The script ends well, but Tenure does not see that in time.
    await until(() => events.length > 0);
    host.cutOff(true);
    await until(() => lab.machinesOf('control')[0]!.status.maintenance!.state === 'Drained', 2 * MINUTE);
    host.cutOff(false);
    await until(() => prod.kubeletVersions.includes(prod.next));

    await prod.apply({ version: prod.version });
    await until(async () => (await lab.status()).waitingFor.includes(`runs ${prod.next} already`));
    await prod.apply({ version: prod.next });
    await lab.tenure.machines.maintain(server.metadata.name, 'upgrade');
    await until(() => events.length > 2);
    await prod.apply({ version: prod.version });
    await kernel.sleep(2 * MINUTE);
    expect([events, (await lab.status()).stalled]).toEqual([inTurn('server', 'server'), true]);
  });

  test('waits while its pool is paused, and while another of its hosts is drained', async () => {
    const lab = current();
    const prod = new HandMadeCluster(lab, { servers: 1, workers: 2 });
    await prod.takeOver();
    const [events, drained] = [followUpgrades(lab), lab.machinesOf('apps')[1]!.metadata.name];
    await lab.tenure.pools.rollout('apps', 'pause');
    await expect(prod.upgradeTo(prod.next)).rejects.toThrow('The rollout is paused, with 0 of 2 updated');
    await lab.tenure.machines.waitForMaintenance(await lab.tenure.machines.maintain(drained, 'drain'));
    await lab.tenure.pools.rollout('apps', 'resume');
    await kernel.sleep(5 * MINUTE);
    expect(events).toEqual(inTurn('server'));
    expect((await lab.status()).waitingFor).toContain(`waits for ${drained} to be ready`);

    await lab.tenure.machines.maintain(drained, 'uncordon');
    await lab.untilCurrent();
  });

  test("waits for its pool's window", async () => {
    const lab = current();
    const prod = new HandMadeCluster(lab, { servers: 1, workers: 2 });
    await prod.takeOver();
    const [events, opens] = [followUpgrades(lab), new Date(kernel.now + 20 * MINUTE)];
    const windows = [{ schedule: `${opens.getUTCMinutes()} ${opens.getUTCHours()} * * *`, duration: '1h' }];
    await prod.applyPool('apps', { windows });
    await prod.upgradeTo(prod.next);
    await kernel.sleep(MINUTE);
    expect(events).toEqual(inTurn('server'));
    expect((await lab.tenure.pools.get('apps')).status).toMatchObject({
      updated: 0,
      window: { waiting: ['rollout'] },
    });

    kernel.skipsQuietTime = true;
    await kernel.sleep(30 * MINUTE);
    expect(prod.kubeletVersions).toEqual(Array(3).fill(prod.next));
  });

  test('is finished before an uncordon takes effect, once its script runs', async () => {
    const lab = current();
    const prod = new HandMadeCluster(lab, { servers: 3, workers: 0 });
    await prod.takeOver();
    const [events, cordonedAtEnd] = [followUpgrades(lab), [] as number[]];
    lab.world.on('hostUpgrading', ({ tags }) => void lab.tenure.machines.maintain(tags!.name, 'uncordon'));
    lab.world.on('hostUpgradeEnded', () => cordonedAtEnd.push(cordoned(lab).length));
    await prod.upgradeTo(prod.next);
    expect([events, cordonedAtEnd]).toEqual([inTurn('server', 'server', 'server'), [1, 1, 1]]);
  });

  test('renews the certificates of a control plane in place', async () => {
    const lab = current();
    const prod = new HandMadeCluster(lab, { servers: 3, workers: 1 });
    await prod.takeOver();
    const [adopted, events] = [prod.uids, followUpgrades(lab)];
    kernel.skipsQuietTime = true;
    await kernel.sleep(280 * DAY);
    kernel.skipsQuietTime = false;
    await until(() => events.length >= 6, PATIENCE.timeoutMs);
    await lab.tenure.clusters.waitUntilCurrent('prod', PATIENCE);
    expect([events, prod.uids]).toEqual([inTurn('server', 'server', 'server'), adopted]);
    await eventually(async () => expect((await lab.status()).warnings).toEqual([]));
  });

  test('works in a cluster that Tenure has founded too', async () => {
    const lab = current();
    await lab.applyCluster();
    const template = { provider: 'racks', cluster: 'prod', roles: ['control-plane'] };
    await lab.applyPool('control', 'server', 3, { template, inPlace: { install: INSTALL } });
    await lab.tenure.pools.waitUntilSettled('control', PATIENCE);
    await eventually(async () =>
      expect(await lab.status()).toMatchObject({ version: lab.version(33), waitingFor: '' }),
    );
    const [before, events] = [
      lab.machinesOf('control').map(({ metadata }) => metadata.uid),
      followUpgrades(lab),
    ];
    await lab.applyCluster({ version: lab.version(34) });
    await lab.tenure.clusters.waitUntilCurrent('prod', PATIENCE);
    expect(events).toEqual(inTurn('server', 'server', 'server'));
    expect(lab.machinesOf('control').map(({ metadata }) => metadata.uid)).toEqual(before);
  });

  test('is refused for a provider that cannot log in to its instances', async () => {
    const lab = current();
    await lab.applyCluster();
    const spec = { template: { provider: 'cloud', cluster: 'prod' }, inPlace: { install: INSTALL } };
    await expect(lab.tenure.pools.put(manifest('Pool', 'apps', spec))).rejects.toThrow(
      'cannot upgrade a host in place',
    );
  });
});
