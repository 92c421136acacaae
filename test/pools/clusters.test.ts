import { machineSpec } from '../../model/machine';
import { newRecord, toMachine } from '../../model/record';
import { Store } from '../../store';
import { startEtcdController } from '../stand-ins/node/etcd-controller';
import { KUBERNETES_MISSING } from '../support/kubernetes';
import { describeUnlessMissing } from '../support/needs';
import { TestPool } from '../support/pools';
import { eventually, until } from '../support/waiting';
import { asNode, putCluster, servedWithKubernetes } from '../support/with-kubernetes';
import { stuckOnOne } from '../support/with-opennebula';

describeUnlessMissing(KUBERNETES_MISSING, 'pools in clusters', () => {
  const world = servedWithKubernetes();
  const it = test.concurrent;

  const nodes = (replicas: number, more: object = {}, template: object = {}) => ({
    replicas,
    naming: 'ordinal',
    template: asNode(template),
    ...more,
  });
  const sicken = (name: string) => (world.kubelets.get(name)!.conduct.notReady = 'PLEG is not healthy');

  /** A Cluster with a kubeconfig of its own, which the test can spoil. */
  function ownCluster(name: string, spec: object = {}) {
    world.site.write(`secrets/${name}`, world.cluster.kubeconfig());
    return putCluster(world.site, name, { kubeconfig: { secret: name }, ...spec });
  }

  describe('health', () => {
    it('a Node that is gone, or NotReady for too long, gets a new machine with a new UID and token', async () => {
      const { site, one, cluster, kubelets } = world;
      const pool = new TestPool(world, 'care');
      await pool.settle(nodes(3, { unhealthyAfter: { Ready: '3s' } }));
      const [{ metadata }, { token }] = [await site.tenure.machines.get('care-1'), kubelets.get('care-1')!];

      sicken('care-1');
      await until(() => one.named('care-1').length === 2);
      await pool.settle();
      expect((await cluster.node('care-1')).metadata.labels['tenure/uid']).not.toBe(metadata.uid);
      expect(kubelets.get('care-1')!.token).not.toBe(token);

      await cluster.kubectl('delete node care-2');
      await until(() => one.named('care-2').length === 2);
      await pool.settle();
      expect(pool.everyVm).toHaveLength(5);
    });

    it('a Node that recovers within its timeout keeps its machine', async () => {
      const pool = new TestPool(world, 'blip');
      await pool.settle(nodes(1));
      sicken('blip-1');
      await pool.shows({ ready: 0, message: expect.stringContaining('blip-1 unhealthy') });
      world.kubelets.get('blip-1')!.conduct.notReady = undefined;
      await pool.settle();
      expect(pool.everyVm).toHaveLength(1);
    });

    it('when most of a pool turns unhealthy, it stops at the limit and says so, but replaces one whose VM is gone', async () => {
      const { one } = world;
      const pool = new TestPool(world, 'wave');
      await pool.settle(nodes(5, { maxUnhealthy: 2, unhealthyAfter: { Ready: '8s' } }));
      for (const index of [1, 2, 3, 4]) sicken(`wave-${index}`);
      await pool.says(/beyond maxUnhealthy \(2\), so none is replaced/);
      await until(async () => {
        const { events } = await world.site.temporal.workflow.getHandle('pool/wave').fetchHistory();
        return events!.some(
          (event) => event.activityTaskScheduledEventAttributes?.activityType?.name === 'checkNodes',
        );
      });

      one.existing('wave-5')[0]!.act('terminate');
      await until(() => one.named('wave-5').length === 2);
      await pool.shows({ ready: 1, machines: 5 });
      expect(pool.everyVm).toHaveLength(6);
    });

    it("when the cluster's credentials expire, nothing is replaced, not even a Node that was last seen NotReady", async () => {
      const { site, one, cluster } = world;
      await ownCluster('expiring');
      const pool = new TestPool(world, 'blind');
      const spec = (timeout: string) =>
        nodes(2, { unhealthyAfter: { Ready: timeout } }, { cluster: 'expiring' });
      await pool.settle(spec('1h'));
      sicken('blind-1');
      await pool.says(/blind-1 unhealthy/);

      site.write('secrets/expiring', cluster.kubeconfig('expired'));
      await pool.put(spec('0s'));
      await pool.says(/nothing is replaced while the cluster cannot be read.*Unauthorized/);
      await eventually(async () =>
        expect((await site.cli('get', 'clusters')).stdout).toMatch(/^expiring +kubeadm +Unreachable +2 /m),
      );
      expect((await site.listed(2, { pool: 'blind' })).map(({ status }) => status.phase)).toEqual([
        'Running',
        'Running',
      ]);

      site.write('secrets/expiring', cluster.kubeconfig());
      await until(() => one.named('blind-1').length === 2);
    });
  });

  it('an etcd pool changes one machine at a time, whatever its limits allow', async () => {
    const { site, cluster } = world;
    const controller = startEtcdController(cluster, 'rke2');
    await putCluster(site, 'ranch', { distribution: 'rke2', serverToken: { secret: 'server-token' } });
    const pool = new TestPool(world, 'etcd');
    await pool.settle(nodes(3, { maxUnavailable: 3 }, { cluster: 'ranch', roles: ['etcd'] }));
    pool.watchAvailability();
    await site.tenure.pools.rollout('etcd', 'restart');
    await pool.settle();
    controller.stopped = true;
    expect([pool.everyVm.length, pool.fewestRunning, controller.removed]).toEqual([
      6,
      2,
      ['etcd-3', 'etcd-2', 'etcd-1'],
    ]);
  });

  it('deleting a pool drains its machines, and force goes to each of them', async () => {
    const { site, pod, budget } = world;
    const pool = new TestPool(world, 'drained');
    await pool.settle(nodes(2));
    await pod('drained-1', 'protected');
    await budget('protected');

    await site.tenure.pools.delete('drained');
    await pool.says(/^Waiting for drained-1 to be deleted/);
    await site.shows(await site.tenure.machines.get('drained-1'), {
      waitingFor: expect.stringContaining('protected-budget'),
    });
    await site.tenure.pools.waitUntilDeleted(await site.tenure.pools.delete('drained', { force: true }));
    expect(pool.vms).toEqual([]);
  });

  describe('deleting a cluster', () => {
    it('whose machines are all stuck in create deletes them all, and then the cluster', async () => {
      const { site, traces } = world;
      await ownCluster('stuck');
      const pool = new TestPool(world, 'vlan');
      await pool.put({ replicas: 6, template: stuckOnOne({ cluster: 'stuck' }) });
      await site.create('vlan-alone', stuckOnOne({ cluster: 'stuck' }));
      await until(() => pool.vms.filter(({ state }) => state === 'RUNNING').length === 7);

      const { status, stdout } = await site.cli('delete', 'cluster', 'stuck', '--yes', '--wait');
      expect([status, stdout]).toEqual([
        0,
        expect.stringMatching(/^Deleting cluster\/stuck deletes 7 machines.\n[^]*cluster\/stuck Deleted\n$/),
      ]);
      expect((await Promise.all(pool.everyVm.map(({ name }) => traces(name)))).flat()).toEqual([]);
      await expect(site.tenure.pools.get('vlan')).rejects.toMatchObject({ status: 404 });
    });

    it('leaves nothing of the requests that raced with it', async () => {
      const { site, one } = world;
      const doomed = await ownCluster('raced');
      const names = Array.from({ length: 12 }, (_, index) => `racer-${index}`);
      const post = (name: string) => site.create(name, stuckOnOne({ cluster: 'raced' }));
      await post('racer-first');
      await Promise.allSettled([
        ...names.slice(0, 6).map(post),
        site.tenure.clusters.delete('raced'),
        ...names.slice(6).map(post),
      ]);
      await site.tenure.clusters.waitUntilDeleted(doomed);
      expect(names.flatMap((name) => one.existing(name))).toEqual([]);
      await eventually(async () =>
        expect(await Promise.all(names.map((name) => site.workflowStatus(`machine/${name}`)))).not.toContain(
          'RUNNING',
        ),
      );
    });

    it('also stops a machine that got past the API, which makes nothing and deletes itself', async () => {
      const metadata = {
        name: 'smuggled',
        uid: crypto.randomUUID(),
        labels: {},
        creationTimestamp: new Date().toISOString(),
      };
      const record = newRecord(metadata, machineSpec.parse(asNode({ cluster: 'long-gone' })));
      await new Store(world.site.temporal).machines.create(record);
      await world.site.reaches(toMachine(record), 'Deleted');
      expect(world.one.named('smuggled')).toEqual([]);
    });
  });
});
