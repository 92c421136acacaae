import { serveAutoscaler } from '../support/autoscaler';
import { type Json, KUBERNETES_MISSING } from '../support/kubernetes';
import { describeUnlessMissing } from '../support/needs';
import { Authority } from '../support/pki';
import { poolManifest, TestPool } from '../support/pools';
import { eventually, gate, until } from '../support/waiting';
import { asNode, PODS, putCluster, servedWithKubernetes } from '../support/with-kubernetes';

describeUnlessMissing(KUBERNETES_MISSING, 'the Nodes of pools', () => {
  let autoscaler: Awaited<ReturnType<typeof serveAutoscaler>>;
  const world = servedWithKubernetes(async (prepared) => {
    prepared.site.write('secrets/frugal', 'token-of-frugal');
    const frugal = {
      role: 'operator',
      token: { secret: 'frugal' },
      clusters: ['frugal'],
      quota: { machines: 1 },
    };
    autoscaler = await serveAutoscaler(prepared, { tokens: { frugal } });
  });
  const it = test.concurrent;

  const clientOf = (cluster: string) => autoscaler.clientFor(autoscaler.ca.issue(`/CN=${cluster}`));
  const taints = async (name: string) =>
    ((await world.cluster.node(name)).spec.taints ?? []).filter(({ key }: Json) => key.startsWith('tenure/'));
  const OUTDATED = [{ key: 'tenure/outdated', effect: 'PreferNoSchedule' }];
  const NODE = { cpu: 4, memory: '16Gi' };

  it("a Node gets its zone's labels, and a change to those replaces nothing", async () => {
    const pool = new TestPool(world, 'zoned');
    const spec = (rack: string) => ({
      replicas: 1,
      naming: 'ordinal',
      zones: [{ name: 'east', node: { labels: { rack } } }],
      template: asNode(),
    });
    await pool.settle(spec('r1'));
    const labels = async () => (await world.cluster.node('zoned-1')).metadata.labels;
    expect(await labels()).toMatchObject({
      'topology.kubernetes.io/zone': 'east',
      'tenure/zone': 'east',
      rack: 'r1',
    });
    await pool.settle(spec('r2'));
    await eventually(async () =>
      expect(await labels()).toMatchObject({ 'topology.kubernetes.io/zone': 'east', rack: 'r2' }),
    );
    expect(pool.everyVm).toHaveLength(1);
  });

  it('outdated Nodes are tainted before the first pod is evicted, and the taint goes when the rollout is undone', async () => {
    const { site, pod, kubelets, cluster } = world;
    const pool = new TestPool(world, 'rolling');
    await pool.settle({ replicas: 2, naming: 'ordinal', template: asNode() });
    await pod('rolling-2', 'mover');
    kubelets.get('rolling-2')!.conduct.keepsPods = true;
    await site.tenure.pools.rollout('rolling', 'restart');
    await until(async () => (await cluster.find(`${PODS}/mover`)).metadata.deletionTimestamp);
    expect(await taints('rolling-1')).toEqual(OUTDATED);
    const requests = cluster.requests().map(({ verb, requestURI }) => `${verb} ${requestURI.split('?')[0]}`);
    expect(requests.lastIndexOf('patch /api/v1/nodes/rolling-1')).toBeLessThan(
      requests.indexOf(`create ${PODS}/mover/eviction`),
    );

    await site.tenure.pools.undo('rolling');
    await eventually(async () => expect(await taints('rolling-1')).toEqual([]));
  });

  it('drain rules order pods, skip them and wait for them, and a change reaches a machine that exists', async () => {
    const { site, cluster, pod, budget } = world;
    await putCluster(site, 'ruled');
    const machine = await site.running('ordered', asNode({ cluster: 'ruled' }));
    for (const name of ['storage', 'database', 'agent', 'batch']) await pod('ordered', name);
    const { relax } = await budget('database');
    const drain = [
      { namespace: 'elsewhere', behavior: 'skip' },
      { namespace: 'default', selector: 'app=storage', order: 10 },
      { selector: 'app=agent', behavior: 'Skip' },
      { selector: 'app=batch', behavior: 'wait' },
    ];
    await putCluster(site, 'ruled', { drain });
    const untouched = async () => {
      const { items } = await cluster.admin.list<Json>(PODS, {
        query: { fieldSelector: 'spec.nodeName=ordered' },
      });
      return items.filter(({ metadata }) => !metadata.deletionTimestamp).map(({ metadata }) => metadata.name);
    };

    await site.shows(await site.delete(machine), {
      waitingFor: expect.stringContaining('evict the pod default/database'),
    });
    await relax();
    await site.shows(machine, { waitingFor: expect.stringContaining('default/batch to end by itself') });
    await eventually(async () => expect(await untouched()).toEqual(['agent', 'batch', 'storage']));
    await cluster.patch(`${PODS}/batch/status`, { status: { phase: 'Succeeded' } });
    await site.reaches(machine, 'Deleted');
    expect(await untouched()).toEqual(['agent', 'batch']);
  });

  it('a notice drains a machine that no pool will replace', async () => {
    const { site, pod, cluster } = world;
    const machine = await site.running('warned', asNode());
    await pod('warned', 'refugee');
    const notice = { kind: 'interruption', message: 'It goes in two minutes.' };
    await site.temporal.workflow
      .getHandle('machine/warned')
      .signal('observed', { uid: machine.metadata.uid, notice });
    await site.shows(machine, {
      phase: 'Running',
      notice,
      maintenance: { state: 'Drained', by: 'watch/one' },
    });
    expect(await cluster.find(`${PODS}/refugee`)).toBeUndefined();
  });

  it("the autoscaler is held to the quota of its cluster's team", async () => {
    await putCluster(world.site, 'frugal');
    const template = asNode({ cluster: 'frugal' });
    await new TestPool(world, 'frugal').put({
      replicas: 0,
      autoscale: { min: 0, max: 9, node: NODE },
      template,
    });
    const call = clientOf('frugal');
    const increase = () => call('NodeGroupIncreaseSize', { id: 'frugal', delta: 1 });
    await eventually(() => call('Refresh').then(increase));
    await expect(increase()).rejects.toThrow('The quota of the token frugal is 1 machine, and 1 is in use');
  });

  it('the autoscaler scales a pool from zero, keeps its size through an apply, and removes exactly the Node that it names', async () => {
    const { site, cluster } = world;
    await putCluster(site, 'elastic');
    const pool = new TestPool(world, 'elastic');
    const spec = {
      replicas: 0,
      naming: 'ordinal',
      autoscale: { min: 0, max: 3, node: NODE },
      template: asNode({ cluster: 'elastic', node: { labels: { tier: 'web' } } }),
    };
    await pool.put(spec);
    const [call, id] = [clientOf('elastic'), 'elastic'];
    const refreshed = async (...request: Parameters<typeof call>) =>
      call('Refresh').then(() => call(...request));
    await eventually(async () =>
      expect((await refreshed('NodeGroups')).groups).toMatchObject([{ id, maxSize: 3 }]),
    );
    expect((await call('NodeGroupTemplateNodeInfo', { id })).nodeBytes).toMatchObject({
      metadata: { labels: { tier: 'web', 'node-role.kubernetes.io/worker': '' } },
      status: { allocatable: { cpu: { string: '4000m' }, memory: { string: '16384Mi' } } },
    });

    await expect(call('NodeGroupIncreaseSize', { id, delta: 4 })).rejects.toThrow(
      'autoscaled between 0 and 3',
    );
    await call('NodeGroupIncreaseSize', { id, delta: 3 });
    expect(await call('NodeGroupTargetSize', { id })).toMatchObject({ targetSize: 3 });
    expect((await pool.put(spec)).spec.replicas).toBe(3);
    await pool.settle();
    await call('NodeGroupDecreaseTargetSize', { id, delta: -1 });
    expect(await call('NodeGroupTargetSize', { id })).toMatchObject({ targetSize: 3 });

    const nodes = await eventually(async () => {
      const all = await Promise.all([1, 2, 3].map((ordinal) => cluster.node(`elastic-${ordinal}`)));
      const { instances } = await refreshed('NodeGroupNodes', { id });
      expect(instances.map((each: Json) => `${each.id} ${each.status.state}`).sort()).toEqual(
        all.map((node) => `${node.spec.providerID} 1`).sort(),
      );
      return all.map(({ metadata, spec: { providerID } }) => ({ ...metadata, providerID }));
    });
    expect((await call('NodeGroupForNode', { node: nodes[0] })).group.id).toBe(id);
    expect((await call('NodeGroupForNode', { node: { name: 'elastic-1' } })).group.id).toBe('');
    for (let times = 0; times < 2; times++) await call('NodeGroupDeleteNodes', { id, nodes: [nodes[0]] });
    expect(await call('NodeGroupTargetSize', { id })).toMatchObject({ targetSize: 2 });
    await pool.settle();
    expect(pool.vms.map(({ name }) => name).sort()).toEqual(['elastic-2', 'elastic-3']);
    expect((await pool.put({ ...spec, replicas: 1 })).spec.replicas).toBe(1);
  });

  it('the autoscaler cannot remove a machine whose Node is missing before its pool has waited for it', async () => {
    const { site, cluster } = world;
    await putCluster(site, 'hasty');
    const pool = new TestPool(world, 'hasty');
    const autoscale = { min: 0, max: 1, node: NODE };
    await pool.settle({ naming: 'ordinal', autoscale, template: asNode({ cluster: 'hasty' }) });
    const [call, id] = [clientOf('hasty'), 'hasty'];
    const { metadata } = await cluster.node('hasty-1');
    await eventually(() => call('Refresh').then(() => call('NodeGroupNodes', { id })));
    await cluster.kubectl('delete node hasty-1');
    await pool.shows({ ready: 0 });
    await expect(call('NodeGroupDeleteNodes', { id, nodes: [metadata] })).rejects.toThrow(
      'cannot be drained',
    );
    expect(pool.vms).toHaveLength(1);
  });

  it('a create that finds no room is reported to the autoscaler, which can then take its replica back', async () => {
    const { site, one } = world;
    await putCluster(site, 'cramped');
    const pending = gate();
    one.inject({ method: 'one.template.instantiate', vm: 'cramped-1', landsAfter: () => pending.opened });
    const template = asNode({ cluster: 'cramped', instance: { template: 'ubuntu', memory: '1Ti' } });
    await site.tenure.pools.put(
      poolManifest('cramped', { naming: 'ordinal', autoscale: { min: 0, max: 2, node: NODE }, template }),
    );
    const [call, id] = [clientOf('cramped'), 'cramped'];
    const instances = async () =>
      call('Refresh').then(async () => (await call('NodeGroupNodes', { id })).instances);
    await eventually(async () =>
      expect(await instances()).toMatchObject([{ status: { state: 2, error: null } }]),
    );
    pending.open();
    await eventually(async () =>
      expect(await instances()).toMatchObject([
        { status: { state: 2, error: { code: 'NoCapacity', class: 1 } } },
      ]),
    );
    const [{ id: providerID }] = await instances();
    await call('NodeGroupDeleteNodes', { id, nodes: [{ providerID, name: providerID }] });
    expect((await site.tenure.pools.get(id)).spec.replicas).toBe(0);
  });

  it('a pool that cannot fill its minimum does not stop the loop of the autoscaler', async () => {
    const { site } = world;
    await putCluster(site, 'starved');
    const template = asNode({ cluster: 'starved', instance: { template: 'ubuntu', memory: '1Ti' } });
    const pool = new TestPool(world, 'starved');
    await pool.put({ replicas: 2, autoscale: { min: 1, max: 2, node: NODE }, template });
    const [call, id] = [clientOf('starved'), 'starved'];
    const errors = async () => {
      await call('Refresh');
      const { instances } = await call('NodeGroupNodes', { id });
      return instances.map(({ status }: Json) => status.error?.code);
    };
    // The autoscaler deletes the instances that have an error, and then skips its loop for as long as the others are
    // fewer than the target size.
    await eventually(async () => expect(await errors()).toEqual([undefined, 'NoCapacity']));
    await call('NodeGroupDecreaseTargetSize', { id, delta: -2 });
    expect(await call('NodeGroupTargetSize', { id })).toMatchObject({ targetSize: 1 });
    await eventually(async () => expect(await errors()).toEqual([undefined]));
  });

  it("a client needs a certificate of the CA, and reaches no other cluster's pools or Nodes", async () => {
    const { site, cluster } = world;
    await Promise.all(['mine', 'theirs'].map((name) => putCluster(site, name)));
    const autoscale = { min: 0, max: 2, node: NODE };
    await site.tenure.pools.put(
      poolManifest('mine', { replicas: 0, autoscale, template: asNode({ cluster: 'mine' }) }),
    );
    await new TestPool(world, 'theirs').settle({
      naming: 'ordinal',
      autoscale,
      template: asNode({ cluster: 'theirs' }),
    });
    const call = clientOf('mine');
    const node = (await cluster.node('theirs-1')).metadata;
    expect((await call('NodeGroups')).groups).toMatchObject([{ id: 'mine' }]);
    expect((await call('NodeGroupForNode', { node })).group.id).toBe('');
    for (const id of ['mine', 'theirs']) {
      await expect(call('NodeGroupDeleteNodes', { id, nodes: [node] })).rejects.toThrow('NOT_FOUND');
    }
    await expect(call('NodeGroupIncreaseSize', { id: 'theirs', delta: 1 })).rejects.toThrow('NOT_FOUND');
    await expect(clientOf('unknown')('NodeGroups')).rejects.toThrow('PERMISSION_DENIED');
    for (const identity of [undefined, new Authority(site.dir, 'stranger').issue('/CN=theirs')]) {
      await expect(autoscaler.clientFor(identity)('NodeGroups')).rejects.toThrow('UNAVAILABLE');
    }
    expect((await site.tenure.pools.get('theirs')).status).toMatchObject({ desired: 1, ready: 1 });
    await eventually(async () =>
      expect((await site.tenure.events({ name: 'theirs', outcome: 'refused' })).items).toContainEqual(
        expect.objectContaining({ action: 'scale', by: 'autoscaler/mine', status: 404 }),
      ),
    );
  });

  test('a new CA and a new certificate for the autoscaler are taken up, and the old CA stops counting', async () => {
    const earlier = autoscaler.ca.issue('/CN=prod');
    await autoscaler.clientFor(earlier)('NodeGroups');
    autoscaler.renew();
    await eventually(() => clientOf('prod')('NodeGroups'));
    await expect(autoscaler.clientFor(earlier)('NodeGroups')).rejects.toThrow('UNAVAILABLE');
  });

  test("a pause refuses the autoscaler, and stops a pool's drain without using up its timeout", async () => {
    const { site, guardedPod } = world;
    await putCluster(site, 'halted');
    const pool = new TestPool(world, 'halted');
    const template = asNode({ cluster: 'halted', timeouts: { drain: '10s' } });
    await pool.settle({ naming: 'ordinal', autoscale: { min: 0, max: 2, node: NODE }, template });
    const { relax } = await guardedPod('halted-1', 'halted');
    const [machine, call] = [await site.tenure.machines.get('halted-1'), clientOf('halted')];
    const waitsFor = (words: string) => site.shows(machine, { waitingFor: expect.stringContaining(words) });
    await site.tenure.pools.scale('halted', 0);
    await waitsFor('halted-budget');

    await site.tenure.installation.pause();
    await expect(call('NodeGroupIncreaseSize', { id: 'halted', delta: 1 })).rejects.toThrow('is paused');
    const { startedAt } = (await waitsFor('is paused')).status.steps.at(-1)!;
    await until(() => Date.now() > Date.parse(startedAt) + 11_000);
    await site.tenure.installation.resume();
    await waitsFor('halted-budget');
    await relax();
    await pool.shows({ desired: 0, machines: 0 });
  });
});
