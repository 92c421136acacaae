// A service that stops, or is restored from a backup, has answered no question about a machine.
import type { Machine } from '../../client';
import { KUBERNETES_MISSING } from '../support/kubernetes';
import { describeUnlessMissing, long } from '../support/needs';
import { poolManifest } from '../support/pools';
import { eventually, gate, until } from '../support/waiting';
import { asNode, PODS, servedWithKubernetes } from '../support/with-kubernetes';
import { onOne, stuckOnOne } from '../support/with-opennebula';

describeUnlessMissing(KUBERNETES_MISSING, 'an interruption', () => {
  const world = servedWithKubernetes();
  const waitsFor = (machine: Machine, words: RegExp) =>
    world.site.shows(machine, { waitingFor: expect.stringMatching(words) });

  test('by SIGTERM ends no wait and changes no reason, and the time without a worker counts against no timeout', async () => {
    const { site, one, guardedPod, conducts } = world;
    const held = await Promise.all(
      [{ abandon: true }, {}].map(async (options, index) => {
        const name = `held-${index}`;
        const machine = await site.running(name, asNode({ timeouts: { delete: '8s' } }));
        const { relax } = await guardedPod(name, name);
        return { machine: await waitsFor(await site.delete(machine, options), /-budget/), relax };
      }),
    );
    const addressless = await waitsFor(await site.create('addressless', stuckOnOne()), /get an address/);
    const boot = gate();
    conducts.set('slow', { joinsAfter: boot.opened });
    const slow = await site.create('slow', asNode({ timeouts: { create: '15s' } }));
    await site.shows(slow, { step: 'waitForNode' });

    // If the stop falls between two calls, the saga learns of it only by a timer that is handled over 5 s late.
    await site.restart('SIGTERM', () =>
      until(() => Date.now() > Date.parse(slow.metadata.creationTimestamp) + 21_000),
    );
    const restartedAt = Date.now();
    boot.open();
    await site.reaches(slow, 'Running');
    await until(() => Date.now() > restartedAt + 12_000);
    expect((await site.read(addressless)).status.waitingFor).toMatch(/get an address/);
    expect(await site.everythingRecorded()).not.toMatch(/waitingFor.{0,5}(Its w|W)orker is/);
    for (const { machine, relax } of held) {
      expect((await site.read(machine)).status).toMatchObject({
        phase: 'Deleting',
        waitingFor: expect.stringContaining('-budget'),
      });
      expect(one.existing(machine.metadata.name)).toHaveLength(1);
      await relax();
      expect((await site.reaches(machine, 'Deleted')).status.leftovers).toEqual([]);
    }
  });

  long(test)('by a history that has grown long lets a delete continue as new, where it was', async () => {
    const { site, guardedPod, one } = world;
    const machine = await site.running('patient', asNode());
    const { relax } = await guardedPod('patient', 'patient');
    const before = await waitsFor(await site.delete(machine), /patient-budget/);
    const saga = site.temporal.workflow.getHandle(`delete/${machine.metadata.uid}`);
    const { runId } = await saga.describe();
    const amendment = { deletion: { force: false, abandon: false }, hooks: [], filler: 'x'.repeat(250_000) };
    await until(async () => {
      await saga.signal('amend', amendment);
      return (await saga.describe()).runId !== runId;
    });
    const after = await waitsFor(machine, /patient-budget/);
    expect(after.status.steps.at(-1)).toMatchObject(before.status.steps.at(-1)!);
    expect([(await saga.describe()).historySize! < 500_000, one.existing('patient').length]).toEqual([
      true,
      1,
    ]);
    await relax();
    expect((await site.reaches(machine, 'Deleted')).status.leftovers).toEqual([]);
  });

  test('by a restore repeats no UID, and the Node that the backup does not know is drained before its VM is destroyed', async () => {
    const { site, one, cluster, guardedPod } = world;
    const vms = () => [...one.vms.values()].filter(({ name }) => name.startsWith('web-'));
    const rollOut = async () => {
      const made = vms().length;
      await site.tenure.pools.rollout('web', 'restart');
      return until(() => vms()[made]?.state === 'RUNNING' && vms()[made]);
    };
    await site.tenure.pools.put(poolManifest('web', { replicas: 1, template: asNode() }));
    await site.tenure.pools.waitUntilSettled('web');
    const restore = await site.backUp();
    const forgotten = await rollOut();
    await site.tenure.pools.waitUntilSettled('web');
    const { relax } = await guardedPod(forgotten.name, 'forgotten');

    await restore();
    await site.tenure.installation.resume();
    await rollOut();
    const uids = vms().map((vm) => vm.single('TENURE_UID'));
    expect(new Set(uids).size).toBe(uids.length);

    const orphan = () =>
      site.tenure.orphans.list().then((all) => all.find(({ name }) => name === forgotten.name));
    const { provider, instanceId } = await until(orphan);
    await site.tenure.orphans.delete(provider, instanceId);
    await eventually(async () => expect((await orphan())!.waitingFor).toContain('forgotten-budget'));
    expect(forgotten.state).toBe('RUNNING');
    await relax();
    await until(async () => forgotten.state === 'DONE' && !(await cluster.node(forgotten.name)));
    expect(await cluster.find(`${PODS}/forgotten`)).toBeUndefined();
    expect(site.log).toMatch(
      new RegExp(`^(?=.*Destroying instance ${instanceId} )(?=.*admin).*No machine has its UID`, 'm'),
    );
  });

  test.each([
    ['removed', ''],
    ['changed', 'another'],
  ])('that has left an orphan drains its Node although its name tag was %s', async (name, nameTag) => {
    const { site, cluster } = world;
    await site.running(`sibling-of-${name}`, onOne());
    const stray = await world.orphanWithNode(name, nameTag);
    const { relax } = await world.guardedPod(name, name);

    await site.tenure.orphans.delete('one', String(stray.id));
    await until(async () => stray.state !== 'RUNNING' || (await cluster.node(name)).spec.unschedulable);
    expect(stray.state).toBe('RUNNING');
    await relax();
    await until(async () => stray.state === 'DONE' && !(await cluster.node(name)));
  });

  long(test)('by a restore to the middle of a create boots no second VM', async () => {
    const { site, one, cluster } = world;
    await cluster.create('/api/v1/nodes', { metadata: { name: 'twice' } });
    const machine = await waitsFor(await site.create('twice', asNode()), /blocks the join/);
    const restore = await site.backUp();
    await cluster.admin.call('DELETE', '/api/v1/nodes/twice');
    await site.reaches(machine, 'Running');
    await restore();
    await site.tenure.installation.resume();
    await site.reaches(machine, 'Running');
    expect(one.boots('twice')).toBe(1);
  });
});
