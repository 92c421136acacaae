import { randomUUID } from 'node:crypto';
import { stringify } from 'yaml';
import { eachVariant } from '../support/needs';
import { poolManifest, TestPool } from '../support/pools';
import { eventually, gate, until } from '../support/waiting';
import { onOne, servedWithOpenNebula, strayOn, stuckOnOne } from '../support/with-opennebula';

const world = servedWithOpenNebula();
const it = test.concurrent;

const tenure = (line: string, input = '') => world.site.spawn(line.split(' '), { input }).ended;
const ordinal = (replicas: number, template: object = onOne()) => ({ replicas, naming: 'ordinal', template });
const names = (pool: TestPool) => pool.vms.map(({ name }) => name).sort();

describe('healing', () => {
  it('a machine whose VM is deleted is replaced by a new one of the same name, and an idle pool then does nothing', async () => {
    const { site, one } = world;
    const pool = new TestPool(world, 'heal');
    await pool.settle({ ...ordinal(3), maxUnhealthy: 0 });
    const before = await site.tenure.machines.get('heal-2');
    expect(before.metadata.labels).toEqual({ 'tenure/pool': 'heal' });

    one.existing('heal-2')[0]!.act('terminate');
    await until(() => one.named('heal-2').length === 2);
    await pool.shows({ desired: 3, ready: 3, updated: 3, failed: 0, message: '3 of 3 machines ready.' });
    expect((await site.tenure.machines.get('heal-2')).metadata.uid).not.toBe(before.metadata.uid);
    expect([names(pool), pool.mostVms]).toEqual([['heal-1', 'heal-2', 'heal-3'], 3]);

    const length = async () => (await site.temporal.workflow.getHandle('pool/heal').describe()).historyLength;
    const [events, lists] = [await length(), one.count('one.vmpool.infoextended')];
    await until(() => one.count('one.vmpool.infoextended') > lists + 8);
    expect(await length()).toBe(events);
  });

  it('a template that can never work backs off and says why, and a corrected one resumes at once', async () => {
    const { one } = world;
    const pool = new TestPool(world, 'hopeless');
    await pool.put(ordinal(5, onOne({}, { networks: ['dmz'] })));
    const tries = () => one.calls.filter(({ vm }) => vm?.startsWith('hopeless')).length;
    await pool.shows({
      message: expect.stringMatching(/failed 3 times; backing off until .*ProviderRejected: .*dmz/),
      lastFailure: { reason: 'ProviderRejected' },
    });
    // Five at first, and then one for each time that it has waited.
    expect(tries()).toBe(7);
    expect(await tenure('rollout status pool hopeless')).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('dmz'),
    });

    expect((await pool.put(ordinal(5))).status.lastFailure).toBeUndefined();
    await pool.settle();
  });

  it('a pool that no longer needs the machine that failed forgets the failure', async () => {
    world.one.behaviours.set('content-2', { bootFails: true });
    const pool = new TestPool(world, 'content');
    await pool.put(ordinal(2));
    await pool.shows({ ready: 1, lastFailure: { reason: 'InstanceFailed' } });
    await pool.settle(ordinal(1));
    expect((await pool.shows({ message: '1 of 1 machine ready.' })).status.lastFailure).toBeUndefined();
  });

  it('a pool that is terminated in Temporal finds its machines again, and makes no more', async () => {
    const { site, one } = world;
    const pool = new TestPool(world, 'revived');
    await pool.settle({ replicas: 3, template: onOne() });
    await site.temporal.workflow.getHandle('pool/revived').terminate();
    pool.vms[0]!.act('terminate');
    await until(() => pool.everyVm.length === 4);
    await pool.settle();
    expect([pool.everyVm.length, pool.vms.length, one.collisions.size]).toEqual([4, 3, 0]);
  });

  it('a machine that the pool did not make is neither adopted nor deleted, and the pool says that it has its name', async () => {
    const { site } = world;
    const squatter = await site.running('polite-2', onOne());
    const pool = new TestPool(world, 'polite');
    await pool.put(ordinal(2));
    await pool.shows({
      ready: 1,
      message: expect.stringContaining('did not make has its next name, polite-2'),
    });
    await site.tenure.pools.waitUntilDeleted(await site.tenure.pools.delete('polite'));
    expect((await site.read(squatter)).status.phase).toBe('Running');

    await pool.put(ordinal(2));
    await pool.says(/polite-2/);
    await site.delete(squatter);
    await pool.settle();
  });
});

describe('scaling', () => {
  eachVariant(it, ['ordinal', 'random'])(
    '0, 20, 0 and 5 in quick succession end with 5 machines and 5 VMs, with %s names',
    async (naming) => {
      const { site } = world;
      const pool = new TestPool(world, `jumpy-${naming}`);
      await pool.put({ replicas: 0, naming, template: onOne() });
      for (const replicas of [20, 0, 5]) await site.tenure.pools.scale(pool.name, replicas);
      await pool.settle();
      await site.listed(5, { pool: pool.name });
      expect(pool.vms).toHaveLength(5);
    },
  );

  it('down takes an unfinished machine first, and a replacement still takes its own name', async () => {
    const { one } = world;
    one.behaviours.set('trim-1', { stays: { BOOT: gate().opened, PROLOG: 5 } });
    const pool = new TestPool(world, 'trim');
    await pool.put(ordinal(3));
    await pool.shows({ ready: 2 });
    expect(await tenure('scale pool trim --replicas 2')).toMatchObject({
      status: 0,
      stdout: 'pool/trim scaled\n',
    });
    await pool.says(/trim-1 to be deleted/);
    one.existing('trim-1')[0]!.enter('RUNNING');
    await pool.settle();

    one.existing('trim-3')[0]!.act('terminate');
    await until(() => one.named('trim-3').length === 2);
    await pool.settle();
    expect(names(pool)).toEqual(['trim-2', 'trim-3']);
  });

  it('a shrink that is accepted just after the pool was terminated lowers the count', async () => {
    const { site } = world;
    const pool = new TestPool(world, 'shrunk');
    await pool.settle(ordinal(2));
    const machine = await site.tenure.machines.get('shrunk-1');
    await site.temporal.workflow.getHandle('pool/shrunk').terminate();
    await site.deleted(machine, { shrink: true });
    await pool.shows({ desired: 1, settled: true });
    expect([names(pool), pool.everyVm.length]).toEqual([['shrunk-2'], 2]);
  });

  it('a shrink of a machine that is Deleted and was in no pool changes nothing', async () => {
    const { site } = world;
    const machine = await site.deleted(await site.running('poolless', onOne()));
    expect((await site.delete(machine, { shrink: true })).status.phase).toBe('Deleted');
  });

  it('there are never more VMs than replicas plus surge when the provider does not carry out deletes', async () => {
    const { site, one } = world;
    const pool = new TestPool(world, 'leaky');
    await pool.settle({
      replicas: 3,
      maxSurge: 1,
      maxUnavailable: 3,
      template: onOne({ timeouts: { delete: '12s' } }),
    });
    for (const vm of pool.vms) vm.behaviour.shutdownFailures = Infinity;
    await site.tenure.pools.rollout('leaky', 'restart');
    await pool.shows({ failed: 3, ready: 1, message: expect.stringContaining('teardown of leaky-') });
    expect(pool.mostVms).toBe(4);

    for (const vm of one.vms.values()) if (vm.name.startsWith('leaky')) vm.behaviour.shutdownFailures = 0;
    await site.tenure.pools.waitUntilDeleted(await site.tenure.pools.delete('leaky'));
    expect(pool.vms).toEqual([]);
  });
});

describe('a rollout', () => {
  const sized = (memory: string, more: object = {}) => ({
    replicas: 4,
    template: onOne({}, { memory }),
    ...more,
  });
  const memories = (pool: TestPool) => pool.vms.map((vm) => vm.single('MEMORY'));

  it.each([
    ['surging', { maxSurge: '50%', maxUnavailable: 0 }, 6, 4],
    ['inplace', { naming: 'ordinal', maxUnavailable: 2 }, 4, 2],
  ])('of the %s pool keeps within its limits', async (name, limits, most, fewest) => {
    const pool = new TestPool(world, name);
    await pool.settle(sized('1Gi', limits));
    pool.watchAvailability();
    const applied = await tenure('apply -f - --wait', stringify(poolManifest(name, sized('2Gi', limits))));
    expect(applied).toMatchObject({
      status: 0,
      stdout: expect.stringMatching(/configured\n[^]*Rolling out[^]*4 of 4 machines ready/),
    });
    expect([memories(pool), pool.mostVms]).toEqual([Array(4).fill('2048'), most]);
    expect(pool.fewestRunning).toBeGreaterThanOrEqual(fewest);
  });

  it('stops when the new machines fail, and the old template rolls it back', async () => {
    const pool = new TestPool(world, 'botched');
    await pool.settle(sized('1Gi', { naming: 'ordinal' }));
    const untouched = pool.vms.filter(({ name }) => name !== 'botched-4');
    await pool.put({ ...ordinal(4), template: onOne({}, { template: 'missing' }) });
    await pool.shows({ ready: 3, message: expect.stringContaining('failed 2 times') });

    await pool.settle(sized('1Gi', { naming: 'ordinal' }));
    expect(pool.vms).toEqual(expect.arrayContaining(untouched));
    expect(pool.everyVm).toHaveLength(5);
  });

  it('that is paused and reverted deletes the new machine that never came up', async () => {
    const pool = new TestPool(world, 'regret');
    await pool.settle({ replicas: 1, template: onOne() });
    await pool.put({ replicas: 1, template: stuckOnOne() });
    await until(() => pool.vms.length === 2);
    await world.site.tenure.pools.rollout('regret', 'pause');
    await pool.put({ replicas: 1, template: onOne() });
    await pool.shows({ settled: true, paused: true });
    expect(pool.everyVm.map(({ state }) => state)).toEqual(['RUNNING', 'DONE']);
  });

  it('can be paused, resumed and restarted', async () => {
    const pool = new TestPool(world, 'steered');
    await pool.settle(sized('1Gi', { replicas: 2 }));
    expect((await tenure('rollout pause pool/steered')).stdout).toBe('pool/steered paused\n');
    expect((await pool.put(sized('2Gi', { replicas: 2 }))).status).toMatchObject({
      paused: true,
      message: 'The rollout is paused, with 0 of 2 updated.',
    });
    expect([(await tenure('rollout status steered')).status, pool.everyVm.length]).toEqual([1, 2]);

    expect(await tenure('rollout resume steered --wait')).toMatchObject({ status: 0 });
    expect(await tenure('rollout restart pool steered --wait')).toMatchObject({ status: 0 });
    expect([memories(pool), pool.everyVm.length]).toEqual([['2048', '2048'], 6]);
    await eventually(async () =>
      expect((await tenure('get pools')).stdout).toMatch(/^steered +2 +2 +2 +0 /m),
    );
  });
});

it('deleting a pool says how many machines go and asks, takes those in mid-create too, and accepts no change meanwhile', async () => {
  const { site, one } = world;
  const shutdown = gate();
  one.behaviours.set('asked-1', { stays: { SHUTDOWN: shutdown.opened } });
  const pool = new TestPool(world, 'asked');
  await pool.put(ordinal(2, stuckOnOne()));
  await until(() => pool.vms.filter(({ state }) => state === 'RUNNING').length === 2);

  for (const answer of ['', 'n\n']) {
    expect(await tenure('delete pool asked', answer)).toMatchObject({
      status: 1,
      stdout: 'Deleting pool/asked deletes 2 machines.\n',
      stderr: expect.stringContaining('--yes'),
    });
  }
  expect(await tenure('delete pool asked', 'Y\r\n')).toMatchObject({ status: 0 });
  await pool.shows({ phase: 'Deleting', message: 'Waiting for asked-1 to be deleted.' });
  await expect(pool.put(ordinal(3))).rejects.toMatchObject({ status: 409 });
  await expect(site.tenure.pools.delete('asked', { uid: randomUUID() })).rejects.toMatchObject({
    status: 404,
  });

  const waiting = await site
    .spawn('delete pool asked --yes --wait'.split(' '))
    .printed(/Waiting for asked-1/);
  shutdown.open();
  expect([(await waiting.ended).status, pool.vms]).toEqual([0, []]);
});

it('an orphan is listed and deleted on request, and an instance that has a machine is not', async () => {
  const { site, one } = world;
  const { status } = await site.running('owned', onOne());
  const { vm: stray } = strayOn(one, 'stray', { nameTag: '' });
  await eventually(async () =>
    expect((await tenure('get orphans')).stdout).toMatch(new RegExp(`^one/${stray.id} +running`, 'm')),
  );

  await expect(site.tenure.orphans.delete('one', status.instanceId!)).rejects.toMatchObject({ status: 404 });
  const waiting = await site
    .spawn(['delete', 'orphan', `one/${stray.id}`, '--wait'])
    .printed(/no Cluster has a Node for it/);
  expect(stray.state).toBe('RUNNING');
  expect(await tenure(`delete orphan one/${stray.id} --force --wait`)).toMatchObject({ status: 0 });
  expect([(await waiting.ended).status, stray.state]).toEqual([0, 'DONE']);
});

describe('is refused at apply', () => {
  it.each([
    ['spec.replicas', { replicas: -1 }],
    ['spec.replicas', { replicas: 1e6 }],
    ['spec.replicas', { replicas: 1.5 }],
    ['spec.template.provider', { template: { provider: 'nowhere' } }],
    ['spec.template.instance.cpu', { template: onOne({}, { cpu: 'x' }) }],
    ['spec.template.cluster', { template: onOne({ cluster: 'nowhere' }) }],
    ['spec.maxUnavailable', { maxSurge: 0, maxUnavailable: '0%' }],
    ['spec.maxUnavailable', { naming: 'ordinal', maxUnavailable: 0 }],
    ['spec.maxSurge', { naming: 'ordinal', maxSurge: 1 }],
    ['spec.maxUnhealthy', { maxUnhealthy: '150%' }],
  ])('a wrong %s: %j', async (field, spec) => {
    await expect(
      new TestPool(world, 'wrong').put({ replicas: 1, template: onOne(), ...spec }),
    ).rejects.toMatchObject({ status: 400, errors: [{ field }] });
  });

  it('a name that leaves no room, another than the path has, and a change of naming', async () => {
    await expect(new TestPool(world, 'x'.repeat(58)).put(ordinal(1))).rejects.toMatchObject({
      errors: [{ field: 'metadata.name' }],
    });
    expect((await world.site.request('PUT', '/v1/pools/a', poolManifest('b', ordinal(1)))).status).toBe(400);
    const pool = new TestPool(world, 'fixed');
    await pool.put(ordinal(0));
    await expect(pool.put({ ...ordinal(0), naming: 'random' })).rejects.toMatchObject({
      status: 409,
      message: expect.stringContaining('spec.naming'),
    });
  });
});
