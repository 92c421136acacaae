// A pause that someone asks for, and the one that follows a restore.
import type { Machine } from '../../client';
import { PAUSED } from '../../model/installation/pause';
import { pauseChecks } from '../support/pauses';
import { TestPool } from '../support/pools';
import { eventually, until } from '../support/waiting';
import { onOne, servedWithOpenNebula, strayOn, stuckOnOne } from '../support/with-opennebula';

const world = servedWithOpenNebula();
const { status, vms, machine, ordinal, succeeds, differ } = pauseChecks(world);

describe('a pause', () => {
  const pools: Record<string, TestPool> = {};
  let slow: Machine;

  test("holds up healing, scaling, rollouts, sweeps and a pool's creates and deletes", async () => {
    const { site, one } = world;
    for (const name of ['healed', 'scaled', 'rolled', 'shrunk', 'slow']) {
      pools[name] = new TestPool(world, name);
    }
    const [abandoned] = await Promise.all([
      site.running('abandoned', onOne({ timeouts: { delete: '2s' } })),
      ...['healed', 'scaled', 'rolled', 'shrunk'].map((name) => pools[name]!.settle(ordinal(1))),
    ]);
    const lifts = ['abandoned', 'shrunk-1'].map((vm) =>
      one.inject({ vm, method: 'one.vm.action', fails: { http: 503 } }),
    );
    await pools.shrunk!.put(ordinal(0));
    await site.deleted(abandoned, { abandon: true });
    await pools.slow!.put(ordinal(1, stuckOnOne({ timeouts: { create: '15s' } })));
    slow = await site.shows(await machine('slow-1'), { step: 'waitForAddress' });

    await site.tenure.installation.pause();
    await Promise.all(
      [slow, await machine('shrunk-1')].map((each) => site.shows(each, { waitingFor: PAUSED })),
    );
    await eventually(async () =>
      expect(await site.tenure.orphans.list()).toMatchObject([{ name: 'abandoned', waitingFor: PAUSED }]),
    );
    for (const lift of lifts) lift();
    one.existing('healed-1')[0]!.enter('DONE');
    const before = vms();
    await pools.scaled!.put(ordinal(2));
    await site.tenure.pools.rollout('rolled', 'restart');
    await Promise.all(['healed', 'scaled', 'rolled'].map((name) => pools[name]!.shows({ message: PAUSED })));
    expect(vms()).toEqual(before);
  });

  test('survives a crash and the termination of its workflow, and shows in the metrics and the audit trail', async () => {
    const { site } = world;
    const before = vms();
    await site.temporal.workflow.getHandle('pause').terminate();
    await site.restart('SIGKILL');
    expect(await succeeds('get', 'installation')).toMatch(/Paused +It was paused by admin/);
    expect(await (await site.request('GET', '/metrics')).text()).toContain('tenure_paused 1');
    expect(await succeeds('get', 'events', '--for', 'installation')).toMatch(/pause +admin/);
    expect(vms()).toEqual(before);
  });

  test('lets a person create and delete a machine, delete a pool, and finish a delete that it holds up', async () => {
    const { site } = world;
    await Promise.all([
      site.running('asked', onOne()).then((asked) => site.deleted(asked)),
      site.tenure.pools.delete('rolled').then((pool) => site.tenure.pools.waitUntilDeleted(pool)),
      machine('shrunk-1').then((held) => site.deleted(held)),
    ]);
    expect([...pools.rolled!.vms, ...pools.shrunk!.vms]).toEqual([]);
    expect(world.one.existing('abandoned')).toHaveLength(1);
  });

  test('lets no timeout run out, and everything goes on after a resume', async () => {
    const { site, one } = world;
    await until(() => Date.now() > Date.parse(slow.metadata.creationTimestamp) + 16_000);
    await site.shows(slow, { phase: 'Provisioning', step: 'waitForAddress', waitingFor: PAUSED });
    one.existing('slow-1')[0]!.guestAddresses = '192.0.2.1';
    await succeeds('resume');
    await site.reaches(slow, 'Running');
    await Promise.all([pools.healed!.settle(), pools.scaled!.settle()]);
    await until(() => one.existing('abandoned').length === 0);
    expect([one.boots('healed-1'), one.boots('scaled-2'), one.boots('slow-1')]).toEqual([2, 1, 1]);
    await site.record();
  });
});

describe('a restore', () => {
  test('by hand waits for a platform that cannot be read, and goes on by itself once that agrees', async () => {
    const { site, one } = world;
    const restore = await site.backUp();
    expect(await status()).toMatchObject({ paused: false, reason: '', differences: [] });
    const lift = one.inject({ fails: { http: 503 } });
    await restore();
    // Only the embedded server has a data folder that can tell.
    if (site.embeds) await differ('provider/one');
    lift();
    await until(async () => !(await status()).paused);
  });

  test('is not suspected at a restart after an instance has gone', async () => {
    const { site, one } = world;
    await site.restart('SIGKILL', () => one.existing('scaled-2')[0]!.enter('DONE'));
    expect(await status()).toMatchObject({ paused: false });
    await until(() => one.boots('scaled-2') === 2);
  });

  test("is not suspected during a platform's outage, and is noticed once that shows later work", async () => {
    const { site, one } = world;
    await site.running('earlier', onOne());
    const lift = one.inject({ fails: { http: 503 } });
    const { vm } = strayOn(one, 'later');
    await site.restart();
    expect(await status()).toMatchObject({ paused: false });
    lift();
    await until(async () => (await site.tenure.orphans.list()).some(({ name }) => name === 'later'));
    expect(await status()).toMatchObject({ paused: true, differences: [{ name: `one/${vm.id}` }] });
    vm.enter('DONE');
    await site.tenure.installation.resume();
  });

  test('that a person declares holds up and lists the reboots under way, until each is asked for again or called off', async () => {
    const { site, one } = world;
    const names = ['wanted', 'unwanted'];
    const machines = await Promise.all(names.map((name) => site.running(name, onOne())));
    const lifts = names.map((vm) => one.inject({ vm, method: 'one.vm.action', fails: { http: 503 } }));
    await Promise.all(names.map((name) => site.tenure.machines.reboot(name)));
    await succeeds('pause', '--restored');
    const [held] = await Promise.all(machines.map((each) => site.shows(each, { waitingFor: PAUSED })));
    for (const lift of lifts) lift();
    const messages = await differ('machine/wanted', 'machine/unwanted');
    const remedy = (name: string, action: string) =>
      new RegExp(`tenure (${action} machine [^.]+)`).exec(messages.get(`machine/${name}`)!)![1]!.split(' ');
    const actionsOn = (name: string) =>
      one.callsAbout(name).filter(({ method }) => method === 'one.vm.action');
    const before = names.map((name) => actionsOn(name).length);

    await Promise.all([
      succeeds(...remedy('wanted', 'reboot')),
      succeeds(...remedy('unwanted', 'uncordon'), '--wait'),
      // This wait fails if another reboot takes the place of the one that is held up.
      site.tenure.machines.waitForMaintenance(held!, { timeoutMs: 60_000 }),
    ]);
    await differ();
    expect(names.map((name, index) => actionsOn(name).length - before[index]!)).toEqual([1, 0]);
    await site.tenure.installation.resume();
  });
});

test('during a pause, a person can delete an instance that never started and whose machine was let go', async () => {
  const { site, one } = world;
  await site.running('bystander', onOne());
  const kept = await site.shows(await site.create('let-go', stuckOnOne()), { step: 'waitForAddress' });
  await site.deleted(kept, { keep: true });
  await site.tenure.installation.pause();
  // A create call that was repeated can arrive this late.
  const { vm } = strayOn(one, 'let-go', { held: true, uid: kept.metadata.uid });
  await until(async () => (await site.tenure.orphans.list()).some(({ name }) => name === 'let-go'));
  await site.tenure.orphans.delete('one', String(vm.id));
  await until(() => vm.state === 'DONE');
  await site.tenure.installation.resume();
});
