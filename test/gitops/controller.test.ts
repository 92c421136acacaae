import { setTimeout as sleep } from 'node:timers/promises';
import { definitions } from '../../client/controller/definitions';
import type { Kind } from '../../model/kinds';
import { Kubernetes, KUBERNETES_MISSING } from '../support/kubernetes';
import { describeUnlessMissing } from '../support/needs';
import { poolManifest, TestPool } from '../support/pools';
import { eventually, until } from '../support/waiting';
import { asNode, withKubernetes } from '../support/with-kubernetes';
import { onOne, stuckOnOne, withOpenNebula } from '../support/with-opennebula';
import { liveWithDeaths, OPTED_IN, overwrite, poolSpec, startController, TestObject } from './rig';

describeUnlessMissing(KUBERNETES_MISSING, 'the controller', () => {
  let world: Awaited<ReturnType<typeof withKubernetes>>;
  let controller: ReturnType<typeof startController>;
  const object = (kind: Kind, name: string, namespace?: string) =>
    new TestObject(world.cluster, kind, name, namespace);
  const vmsOf = (name: string) => new TestPool(world, name).vms.map(({ id }) => id);
  const restart = (options = {}) => {
    controller.stop();
    controller = startController(world.site, world.cluster, options);
  };
  const CLUSTER = { distribution: 'kubeadm', kubeconfig: { secret: 'kubeconfig' } };

  async function readyPool(name: string, replicas: number, metadata = {}) {
    const pool = await object('Pool', name).create(poolSpec(replicas), metadata);
    await pool.shows('Ready', { ready: replicas });
    return pool;
  }

  beforeAll(async () => {
    world = await withKubernetes();
    const { site, providers, cluster } = world;
    site.write('secrets/of-blue', 'token-of-blue');
    const blue = { role: 'admin', token: { secret: 'of-blue' }, providers: ['local'] };
    site.configure(providers, undefined, undefined, { tokens: { blue } });
    await Promise.all([site.start(), cluster.define(definitions())]);
  });
  beforeEach(() => void (controller = startController(world.site, world.cluster)));
  afterEach(() => controller.stop());
  afterAll(() => world.close());

  describe('applies', () => {
    test('objects of every kind in any order, and has a pool wait for what it names', async () => {
      const pool = await object('Pool', 'nodes').create({
        replicas: 1,
        template: asNode({ cluster: 'late' }),
      });
      await pool.shows('MissingDependency', { message: /the cluster late/, state: 'Reconciling' });
      const others = await Promise.all([
        object('Cluster', 'late').create(CLUSTER),
        object('Machine', 'single').create(onOne()),
        object('AddressPool', 'vlan').create({ ranges: ['10.0.0.10-10.0.0.19'], prefix: 24 }),
      ]);
      const statuses = await Promise.all([pool, ...others].map((each) => each.shows('Ready')));
      expect(statuses).toMatchObject([{ ready: 1 }, { state: 'Ready' }, { phase: 'Running' }, { free: 10 }]);
      expect((await world.site.tenure.events({ outcome: 'refused' })).items).toEqual([]);
    });

    test('labels and annotations, without those of the delivery tools, and edits no machine for its own', async () => {
      const pool = await readyPool('labelled', 1, {
        labels: { team: 'blue', 'helm.sh/chart': 'cluster-1' },
        annotations: { note: 'hello', 'kubectl.kubernetes.io/last-applied-configuration': '{}' },
      });
      const { metadata } = (await world.site.listed(1, { pool: 'labelled' }))[0]!;
      expect([metadata.labels, metadata.annotations]).toEqual([
        { team: 'blue', 'tenure/pool': 'labelled' },
        { note: 'hello' },
      ]);
      await pool.patch({ spec: { replicas: 2 } });
      await pool.shows('Ready', { ready: 2 });
      expect((await world.site.tenure.machines.get(metadata.name)).metadata).toEqual(metadata);
      await pool.patch({ metadata: { labels: { team: 'green' } } });
      await world.site.listed(2, { labelSelector: 'team=green' });
    });

    test('nothing while all is idle, and makes no call for an idle object, also after a restart', async () => {
      await readyPool('idle', 1);
      await sleep(3_000);
      restart();
      await sleep(35_000);
      expect(controller.writes).toEqual([]);
      expect(controller.calls.filter((line) => line.includes('idle'))).toEqual([]);
    });

    test('each change once, although it is killed after each of its writes', async () => {
      controller.stop();
      const writes = await liveWithDeaths(world.site, world.cluster, 'mortal');
      expect(writes).toEqual(['PUT pools/mortal', 'PUT pools/mortal', 'DELETE pools/mortal']);
      expect(new TestPool(world, 'mortal').everyVm).toMatchObject([{ state: 'DONE' }, { state: 'DONE' }]);
    });

    test('each change once with two controllers', async () => {
      const second = startController(world.site, world.cluster);
      const pool = await readyPool('twice', 1);
      await pool.patch({ spec: poolSpec(1, 2) });
      await pool.shows('Ready').finally(second.stop);
      expect(new TestPool(world, 'twice').everyVm).toMatchObject([{ state: 'DONE' }, { state: 'RUNNING' }]);
    });
  });

  describe('shows', () => {
    test("Tenure's refusal, and goes on once the object is corrected", async () => {
      const pool = await object('Pool', 'wrong').create({ replicas: 1, template: { provider: 'nowhere' } });
      await pool.shows('Refused', {
        message: /spec.template.provider: .* no provider "nowhere"/,
        state: 'Stalled',
      });
      await pool.patch({ spec: poolSpec(1) });
      expect((await pool.shows('Ready')).conditions).toHaveLength(1);
      await pool.patch({ spec: { naming: 'ordinal' } });
      await pool.shows('Refused', { message: /naming never changes/, ready: 1 });
      await pool.delete();
    });

    test('what a machine waits for, and why it has failed, and makes a new one only once it is deleted', async () => {
      const machine = await object('Machine', 'stuck').create(stuckOnOne());
      const { uid } = await machine.shows('Provisioning', {
        message: /get an address/,
        state: 'Reconciling',
      });
      await machine.patch({ spec: { timeouts: { create: '1s' } } });
      await machine.shows('CreateTimeout', { state: 'Stalled', uid });
      await machine.patch({ spec: { instance: { networks: null }, timeouts: null } });
      await machine.shows('Refused', { message: /never change/ });
      await world.site.tenure.machines.delete('stuck');
      expect((await machine.shows('Ready')).uid).not.toBe(uid);
    });

    test('what its confined token may not do', async () => {
      restart({ token: 'token-of-blue', namespaces: ['blue'] });
      const pool = await object('Pool', 'beyond', 'blue').create(poolSpec(1));
      await pool.shows('Refused', { message: /token blue may not use the provider one/ });
      await pool.patch({ spec: { template: { provider: 'local', instance: null } } });
      await pool.shows('Ready');
    });

    test('a misspelt on-delete, before it creates anything', async () => {
      const pool = await object('Pool', 'typo').create(poolSpec(1), {
        annotations: { 'tenure.internal/on-delete': 'true' },
      });
      await pool.shows('Refused', { message: /must be delete or keep/ });
      await expect(world.site.tenure.pools.get('typo')).rejects.toMatchObject({ status: 404 });
      await pool.delete();
    });

    test('an outage of Tenure on what has changed, and catches up afterwards', async () => {
      const [changed, deleted] = await Promise.all([
        readyPool('changed', 1),
        readyPool('deleted', 1, OPTED_IN),
      ]);
      await world.site.restart('SIGKILL', async () => {
        await Promise.all([changed.patch({ spec: { replicas: 2 } }), deleted.delete()]);
        for (const each of [changed, deleted]) await each.shows('Unavailable', { state: 'Reconciling' });
      });
      await Promise.all([changed.shows('Ready', { ready: 2 }), deleted.untilGone()]);
      expect(vmsOf('deleted')).toEqual([]);
    });
  });

  describe('with changes that are made in Tenure', () => {
    test("keeps a scale until the object's own replicas change", async () => {
      const pool = await readyPool('scaled', 1);
      await world.site.tenure.pools.scale('scaled', 3);
      await pool.shows('Ready', { ready: 3 });
      restart();
      await pool.patch({ spec: { minReady: '1s' } });
      await pool.shows('Ready', { ready: 3 });
      await pool.patch({ spec: { replicas: 2 } });
      await pool.shows('Ready', { ready: 2 });
    });

    test('keeps a scale that has followed a write of which it never heard', async () => {
      const pool = await readyPool('unheard', 1);
      restart({ writesToLive: 1 });
      await pool.patch({ spec: { replicas: 2 } });
      await controller.died;
      await world.site.tenure.pools.scale('unheard', 3);
      restart();
      await pool.shows('Ready', { ready: 3 });
    });

    test('puts back what destroys nothing, but not while Tenure is paused', async () => {
      const { tenure } = world.site;
      const pool = await readyPool('edited', 1);
      await tenure.installation.pause();
      await tenure.pools.put(poolManifest('edited', poolSpec(1, 1, { maxSurge: 5 })));
      await pool.shows('Paused').finally(() => tenure.installation.resume());
      await pool.shows('Ready');
      expect((await tenure.pools.get('edited')).spec.maxSurge).toBeUndefined();
    });

    test('does not take an undo back until it is told to, even for a new label', async () => {
      const pool = await readyPool('undone', 2);
      await pool.patch({ spec: poolSpec(2, 2) });
      await pool.shows('Ready', { updated: 2 });
      controller.stop();
      await world.site.tenure.pools.undo('undone');
      await new TestPool(world, 'undone').settle();
      const before = vmsOf('undone');
      restart();
      await pool.patch({ metadata: { labels: { release: '2' } } });
      await pool.shows('Differs', { message: /instance.cpu.* destroy 2 machines/, state: 'Stalled' });
      expect(vmsOf('undone')).toEqual(before);
      await pool.patch(overwrite('1'));
      await eventually(async () =>
        expect((await world.site.tenure.pools.get('undone')).spec).toMatchObject(poolSpec(2, 2)),
      );
      await pool.shows('Ready');
    });

    test('leaves a protection that was set by hand', async () => {
      const pool = await readyPool('guarded', 1, OPTED_IN);
      await world.site.tenure.pools.put(poolManifest('guarded', poolSpec(1, 1, { protected: true })));
      await pool.shows('Differs', { message: /end its protection/ });
      await pool.delete();
      await pool.shows('Refused', { message: /is protected.*remove the annotation/ });
      await pool.patch({ metadata: { annotations: null } });
      await pool.untilGone();
      expect(vmsOf('guarded')).toHaveLength(1);
    });
  });

  describe('lets one object own one resource', () => {
    test('and refuses a second, whose delete takes nothing', async () => {
      const first = await readyPool('contested', 1);
      const before = vmsOf('contested');
      const annotations = { ...OPTED_IN.annotations, ...overwrite('1').metadata.annotations };
      const second = await object('Pool', 'contested', 'aside').create(poolSpec(0), { annotations });
      await second.shows('OwnedElsewhere', { message: /namespace default/, state: 'Stalled' });
      // An apply by hand removes the claim.
      await world.site.tenure.pools.put(poolManifest('contested', poolSpec(1)));
      await until(async () => (await world.site.tenure.pools.get('contested')).metadata.annotations);
      await second.delete();
      await second.untilGone();
      await first.shows('Ready', { ready: 1 });
      expect(vmsOf('contested')).toEqual(before);
    });

    test('and lets no second object destroy what the loss of the owner has left', async () => {
      const first = await readyPool('left', 1);
      const before = vmsOf('left');
      const [forceful, optedIn] = await Promise.all([
        object('Pool', 'left', 'forceful').create(poolSpec(0)),
        object('Pool', 'left', 'opted-in').create(poolSpec(1), OPTED_IN),
      ]);
      for (const each of [forceful, optedIn]) await each.shows('OwnedElsewhere');
      await forceful.patch(overwrite('1'));
      await forceful.shows('OwnedElsewhere', { ignoredOverwrite: '1' });
      await first.delete();
      await forceful.shows('Differs');
      await optedIn.shows('OwnedElsewhere', { message: /was left by an object in the namespace default/ });
      for (const each of [forceful, optedIn]) await each.delete();
      await optedIn.untilGone();
      const again = await object('Pool', 'left').create(poolSpec(0), overwrite('in-git').metadata);
      await again.shows('Differs');
      expect(vmsOf('left')).toEqual(before);
      await again.patch(overwrite('now'));
      await again.shows('Ready', { machines: 0 });
    });

    test('and hands it on when the owner has gone, if that destroys nothing', async () => {
      const first = await readyPool('moved', 1);
      const before = vmsOf('moved');
      const second = await object('Pool', 'moved', 'other').create(poolSpec(1, 4));
      await second.shows('OwnedElsewhere');
      await first.delete();
      await second.shows('Differs', { message: /destroy 1 machine/ });
      await second.patch({ spec: poolSpec(1) });
      await second.shows('Ready');
      expect(vmsOf('moved')).toEqual(before);
    });

    test("and takes over a pool that was applied by hand, but none of a pool's machines", async () => {
      await new TestPool(world, 'manual').settle(poolSpec(1, 1, { naming: 'ordinal' }));
      const before = vmsOf('manual');
      await (await object('Pool', 'manual').create(poolSpec(1, 1, { naming: 'ordinal' }))).shows('Ready');
      const member = await object('Machine', 'manual-1').create(onOne({}, { cpu: 1 }), OPTED_IN);
      await member.shows('OwnedElsewhere', { message: /belongs to the pool manual/ });
      await member.delete();
      await member.untilGone();
      expect(vmsOf('manual')).toEqual(before);
    });

    test('and follows it into a new cluster, with its scale, and without a fight', async () => {
      const old = await readyPool('rebuilt', 1, OPTED_IN);
      await world.site.tenure.pools.scale('rebuilt', 2);
      await old.shows('Ready', { ready: 2 });
      const before = vmsOf('rebuilt');
      const next = await Kubernetes.start();
      await next.define(definitions());
      const successor = startController(world.site, next);
      try {
        const pool = await new TestObject(next, 'Pool', 'rebuilt').create(poolSpec(1, 1, { maxSurge: 2 }));
        await pool.shows('OwnedElsewhere', { message: /another cluster, with another spec/ });
        await pool.patch({ spec: { maxSurge: null } });
        await pool.shows('Ready', { ready: 2 });
        await old.shows('OwnedElsewhere', { message: /another cluster/ });
        await old.delete();
        await old.untilGone();
        expect(vmsOf('rebuilt')).toEqual(before);
      } finally {
        successor.stop();
        await next.stop();
      }
    });

    test('and neither creates it again in another installation, nor takes it for deleted', async () => {
      const pool = await object('Pool', 'misled', 'misled').create(poolSpec(1), OPTED_IN);
      await pool.shows('Ready');
      controller.stop();
      const other = await withOpenNebula();
      await other.site.start();
      controller = startController(other.site, world.cluster, { namespaces: ['misled'] });
      try {
        await pool.shows('ResourceGone', { message: /another installation/ });
        await pool.delete();
        await pool.shows('ResourceGone', { message: /let this object go/ });
      } finally {
        await other.close();
      }
      expect(other.one.vms.size).toBe(0);
    });
  });

  describe('at the delete of an object', () => {
    test('keeps the resource, unless the object has opted in', async () => {
      const pools = await Promise.all([readyPool('kept', 1), readyPool('taken', 1, OPTED_IN)]);
      expect((await pools[0].read()).metadata.finalizers).toBeUndefined();
      for (const each of pools) await each.delete();
      await Promise.all(pools.map((each) => each.untilGone()));
      expect([vmsOf('kept').length, vmsOf('taken').length]).toEqual([1, 0]);
    });

    test('waits while the resource is protected, and takes an edit that lifts that', async () => {
      const machine = await object('Machine', 'precious').create(onOne({ protected: true }), OPTED_IN);
      await machine.shows('Ready');
      await machine.delete();
      await machine.shows('Refused', { message: /is protected/ });
      await machine.patch({ spec: { protected: null } });
      await machine.untilGone();
      expect(world.one.existing('precious')).toEqual([]);
    });

    test('lets no cluster take a pool that has not opted in', async () => {
      const cluster = await object('Cluster', 'whole').create(CLUSTER, OPTED_IN);
      const pool = await object('Pool', 'part').create({
        replicas: 1,
        template: asNode({ cluster: 'whole' }),
      });
      await pool.shows('Ready');
      await world.site.listed(1, { cluster: 'whole' });
      await cluster.delete();
      await cluster.shows('InUse', { message: /would destroy pool\/part/ });
      expect(vmsOf('part')).toHaveLength(1);
      await pool.patch({ metadata: OPTED_IN });
      await cluster.untilGone();
      expect(vmsOf('part')).toEqual([]);
    });
  });
});
