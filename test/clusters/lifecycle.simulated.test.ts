// The order and the timing of a managed cluster's life.
import { DAY, kernel } from '../simulation/kernel';
import { DISTRIBUTIONS, inClusterLab, NETWORK } from '../simulation/scenarios/cluster-lab';
import { eventually, until } from '../support/waiting';

const uidsOf = (machines: { metadata: { uid: string } }[]) => machines.map(({ metadata }) => metadata.uid);

describe.each(DISTRIBUTIONS)('a managed cluster of %s', (distribution) => {
  const current = inClusterLab(distribution);

  /** From now on, notes each pool whose machine gets an instance, or turns Running. */
  function followMachines() {
    const { world } = current();
    const events: string[] = [];
    world.on('userDataStarted', ({ tags }) => events.push(`${tags!.name.split('-')[0]} boots`));
    world.on('machineChanged', ({ owner, status }, before) => {
      if (status.phase === 'Running' && before?.status.phase !== 'Running') {
        events.push(`${owner!.name} runs`);
      }
    });
    return events;
  }
  const ONE_AT_A_TIME = ['control', 'control', 'control', 'apps'].flatMap((pool) => [
    `${pool} boots`,
    `${pool} runs`,
  ]);

  test('is founded by one machine, and the others join one at a time, worker nodes last', async () => {
    const [lab, events] = [current(), followMachines()];
    await lab.found();
    expect(events).toEqual(ONE_AT_A_TIME);
    expect([lab.foundings, lab.plane.etcd.voters.length]).toEqual([1, 3]);
    await eventually(async () =>
      expect((await lab.status()).versions).toEqual([
        { version: lab.version(33), controlPlane: 3, workers: 1 },
      ]),
    );
    expect(lab.cluster.api.fence.isEnforced).toBe(true);

    await lab.deleteCluster();
    expect([...lab.world.hosts].map(String)).toEqual([]);
  });

  test('is upgraded after a snapshot, control plane first, and never stops serving', async () => {
    const lab = current();
    await lab.found();
    const [events, { api }] = [followMachines(), lab.cluster];
    let outages = 0;
    lab.plane.on('changed', () => (outages += Number(!api.isServing)));
    await lab.applyCluster({ version: lab.version(34) });
    await until(() => events.length > 0);
    expect((await lab.status()).snapshots).toHaveLength(1);
    await lab.untilCurrent();

    expect([events, outages, lab.foundings]).toEqual([ONE_AT_A_TIME, 0, 1]);
    const kubelets = () => api.objects.list('nodes').map(({ status }) => status!.nodeInfo!.kubeletVersion);
    await eventually(() => expect(kubelets()).toEqual(Array(4).fill(lab.version(34))));
    expect(await lab.tenure.clusters.snapshots('prod')).toMatchObject([{ version: lab.version(33) }]);
    await expect(lab.applyCluster()).rejects.toThrow('would be a downgrade');
  });

  test('stops an upgrade at a machine with the wrong kubelet, and lets it be taken back', async () => {
    const lab = current();
    await lab.found();
    const before = uidsOf(lab.machinesOf('control'));
    lab.world.controlPlanes.flaw = 'wrongKubelet';
    await lab.applyCluster({ version: lab.version(34) });
    await expect(lab.tenure.clusters.waitUntilCurrent('prod')).rejects.toThrow(
      `has the kubelet v1.30.0, but the machine must run ${lab.version(34)}`,
    );
    const snapshots = [{ file: expect.stringContaining(lab.version(33)) }];
    expect(await lab.status()).toMatchObject({ stalled: true, version: lab.version(33), snapshots });

    await eventually(() => lab.applyCluster());
    await eventually(() => lab.untilCurrent());
    await eventually(() => expect(uidsOf(lab.machinesOf('control'))).toEqual(before));
    expect(lab.plane.etcd.members).toHaveLength(3);
    if (distribution !== 'kubeadm') return;
    expect(lab.cluster.api.objects.get('configmaps', 'kube-system/kubeadm-config')).toMatchObject({
      data: { ClusterConfiguration: expect.stringContaining(lab.version(33)) },
    });
  });

  test('replaces its control plane after 270 days, and no sooner, and leaves its worker nodes alone', async () => {
    const lab = current();
    await lab.found();
    const [servers, workers] = [uidsOf(lab.machinesOf('control')), uidsOf(lab.machinesOf('apps'))];
    kernel.skipsQuietTime = true;
    await kernel.sleep(269 * DAY);
    expect(uidsOf(lab.machinesOf('control'))).toEqual(servers);
    await kernel.sleep(2 * DAY);
    // The moments that are played between strides of quiet time go to the daily snapshot.
    kernel.changed();
    kernel.skipsQuietTime = false;
    await kernel.sleep(30_000);
    kernel.skipsQuietTime = true;
    await kernel.sleep(8 * DAY);

    expect(uidsOf(lab.machinesOf('control')).filter((uid) => !servers.includes(uid))).toHaveLength(3);
    expect(lab.plane.etcd.members.map(({ uid }) => uid)).toEqual(uidsOf(lab.machinesOf('control')));
    expect(uidsOf(lab.machinesOf('apps'))).toEqual(workers);
  });

  test('keeps only its newest snapshots, and takes one more before its delete', async () => {
    const lab = current();
    await lab.found({ keepSnapshots: 2 });
    const times = [];
    for (let count = 0; count < 3; count++) times.push((await lab.tenure.clusters.snapshot('prod')).time);
    await lab.deleteCluster();
    const kept = await lab.tenure.clusters.snapshots('prod');
    expect(kept.map(({ time }) => time)).toEqual([...times.slice(1), expect.any(String)]);
    expect(kept.map(({ reason }) => reason)).toEqual(['request', 'request', 'delete']);
    const { value } = await lab.tenure.clusters.downloadSnapshot('prod', kept[0]!.id).next();
    expect(value).toHaveLength(kept[0]!.size);
  });
});

describe('a managed cluster', () => {
  const current = inClusterLab();

  test('applies an add-on again when its file changes, and says what the cluster has refused', async () => {
    const lab = current();
    await lab.found();
    const settings = '{ apiVersion: v1, kind: ConfigMap, metadata: { name: settings, namespace: extra } }';
    const namespace = '{ apiVersion: v1, kind: Namespace, metadata: { name: extra } }';
    lab.world.writeSecret('add-ons', [NETWORK, settings].join('\n---\n'));
    await until(async () =>
      /add-ons: ConfigMap settings .*"extra" not found/.test((await lab.status()).waitingFor),
    );

    lab.world.writeSecret('add-ons', [NETWORK, settings, namespace].join('\n---\n'));
    await until(async () => (await lab.status()).waitingFor === '');
    expect(lab.cluster.api.objects.get('configmaps', 'extra/settings')).toBeDefined();
  });

  test('without a network plug-in replaces the server whose Node is deleted, and no other', async () => {
    const lab = current();
    await lab.applyCluster({ addons: undefined });
    await lab.applyPool('control', 'server', 3, { unhealthyAfter: { Ready: '30s' } });
    await until(
      () => lab.machinesOf('control').filter(({ status }) => status.phase === 'Running').length === 3,
    );
    await eventually(async () =>
      expect((await lab.tenure.pools.get('control')).status.message).toMatch(
        /^0 of 3 machines ready\. The Node of .* has never been Ready\. The cluster may need a network plug-in\.$/,
      ),
    );
    const [first, second, third] = lab.machinesOf('control');
    lab.cluster.api.objects.delete('nodes', second!.metadata.name);

    await until(() => lab.world.records.deleted.size > 0, 600_000);
    expect([...lab.world.records.deleted]).toEqual(uidsOf([second!]));
    expect(uidsOf(lab.machinesOf('control'))).toEqual(expect.arrayContaining(uidsOf([first!, third!])));
  });
});
