// Who may found a cluster, and when, with a fault at every step.
import { ApplicationFailure } from '@temporalio/common';
import type { Machine } from '../../client';
import { ConfiguredProvider } from '../../providers/runtime/configured-provider';
import { CREATE_STEPS } from '../../workflows/create';
import { kernel, MINUTE } from '../simulation/kernel';
import { DISTRIBUTIONS, inClusterLab, manifest, PATIENCE } from '../simulation/scenarios/cluster-lab';
import type { Host } from '../simulation/world/host';
import { gate, until } from '../support/waiting';

const founder = {
  spec: { cluster: 'prod', roles: ['control-plane'] },
  footprint: { founds: true, cluster: { spec: { distribution: 'kubeadm', endpoint: {} } } },
};
/** They come from the saga's own list, so a new step is covered. */
const FOUNDER_STEPS = CREATE_STEPS.flatMap(({ step }) =>
  (step.applies?.(founder as never) ?? true) ? step.name : [],
);

describe.each(DISTRIBUTIONS)('the right to found a cluster of %s', (distribution) => {
  const current = inClusterLab(distribution);
  const waitsFor = (machine: Machine, words: string) =>
    current().shows(machine, { step: 'waitForControlPlane', waitingFor: expect.stringContaining(words) });

  test('passes from a founder that fails at any step to the next, while a worker node waits beyond its timeout', async () => {
    const lab = current();
    await lab.applyCluster();
    const worker = await lab.create('worker', 'worker', { timeouts: { create: '40s' } });
    await waitsFor(worker, 'a control-plane machine to found');

    for (const target of FOUNDER_STEPS) {
      const name = target.toLowerCase();
      lab.worker.tampers.set(name, async ({ stage, name: step }, run) => {
        const isTarget = stage === 'create' && step === target;
        const result = isTarget && target === 'finishFounding' ? undefined : await run();
        if (isTarget) throw ApplicationFailure.create({ type: 'ProviderRejected', message: 'Refused.' });
        return result;
      });
      const failed = { phase: 'Failed', step: target, failure: { message: 'Refused.' }, leftovers: [] };
      await lab.shows(await lab.create(name, 'server'), failed);
      expect([...lab.world.hosts].map(String)).toEqual([]);
    }
    await kernel.sleep(MINUTE);
    expect((await lab.status()).foundedAt).toBeUndefined();
    await expect(lab.tenure.clusters.kubeconfig('prod')).rejects.toThrow('is not founded yet');

    const before = lab.foundings;
    await lab.shows(await lab.create('first', 'server'), { phase: 'Running' });
    await lab.shows(worker, { phase: 'Running' });
    expect(lab.foundings).toBe(before + 1);
    expect(lab.cluster.api.objects.list('nodes').map(({ metadata }) => metadata.name)).toEqual([
      'first',
      'worker',
    ]);
  });

  test('ends for good once the cluster is founded, also when its control plane is lost', async () => {
    const lab = current();
    await lab.applyCluster();
    const first = await lab.shows(await lab.create('first', 'server'), { phase: 'Running' });
    lab.cloud.console.stop(lab.hostOf(first), 'fault');
    await lab.deleted(first, { abandon: true });
    await until(async () => (await lab.status()).waitingFor.includes('The control plane is lost'));

    await waitsFor(await lab.create('second', 'server'), 'The control plane is lost');
    expect(await lab.status()).toMatchObject({
      stalled: true,
      waitingFor: expect.stringContaining('restore a snapshot'),
    });
    await lab.deleteCluster();
    expect(lab.foundings).toBe(1);
  });

  test("goes to one of two machines, and to the other only once the first one's instance is gone", async () => {
    const lab = current();
    await lab.applyCluster();
    lab.world.controlPlanes.flaw = 'wrongKubelet';
    const rivals = await Promise.all(
      ['a', 'b'].map((name) => lab.create(name, 'server', { onFailure: 'keep' })),
    );
    const failed = await until(async () =>
      (await Promise.all(rivals.map((each) => lab.read(each)))).find(
        ({ status }) => status.phase === 'Failed',
      ),
    );
    expect(failed.status.failure).toMatchObject({
      reason: 'JoinFailed',
      message: expect.stringContaining('v1.30.0'),
    });

    lab.world.controlPlanes.flaw = undefined;
    const other = rivals.find(({ metadata }) => metadata.uid !== failed.metadata.uid)!;
    expect((await waitsFor(other, 'until its instance is confirmed gone')).status.instanceId).toBeUndefined();
    await lab.deleted(failed);
    await lab.shows(other, { phase: 'Running' });
  });

  test('does not pass on from a founder whose VM has only lost its tags', async () => {
    const lab = current();
    await lab.applyCluster();
    lab.worker.tampers.set('first', async ({ name }, run) => {
      if (name !== 'handOverKeys') return run();
      lab.worker.tampers.delete('first');
      const result = await run();
      lab.cloud.console.retag(lab.cloud.hosts[0]!, undefined);
      lab.cloud.console.stop(lab.cloud.hosts[0]!, 'person');
      return result;
    });
    await lab.shows(await lab.create('first', 'server'), { phase: 'Failed' });
    const second = await lab.create('second', 'server');
    expect((await waitsFor(second, 'still exists')).status.instanceId).toBeUndefined();
    lab.cloud.console.delete(lab.cloud.hosts[0]!, 'person');
    await lab.shows(second, { phase: 'Running' });
  });

  test.each(['handOverKeys', 'waitForNode', 'finishFounding'])(
    'leaves nothing if the cluster is deleted just after %s, and the keys go last',
    async (target) => {
      const lab = current();
      const { temporal } = lab.world.tenure;
      const keys = `keys/${(await lab.applyCluster()).metadata.uid}`;
      const [reached, resume] = [gate(), gate()];
      let keysAtTheEnd: string | undefined;
      lab.world.on('hostDestroyed', () => (keysAtTheEnd = temporal.find(keys)?.status));
      lab.worker.tampers.set('first', async ({ stage, name }, run) => {
        const result = await run();
        if (stage === 'create' && name === target) await (reached.open(), resume.opened);
        return result;
      });
      const machine = await lab.create('first', 'server');
      await reached.opened;
      const deleting = lab.deleteCluster();
      await lab.shows(machine, { phase: 'Deleting' });
      resume.open();
      await deleting;

      await lab.shows(machine, { phase: 'Deleted', leftovers: [] });
      expect([keysAtTheEnd, temporal.find(keys)?.status]).toEqual(['Running', undefined]);
      expect(lab.cloud.remainsOf(machine.metadata.uid)).toEqual([]);
    },
  );
});

describe("what a discovery shows under a failed founder's instance ID", () => {
  const current = inClusterLab();

  afterEach(() => jest.restoreAllMocks());

  /** Returns the VM of a founder that has failed because of this change. */
  async function afterChange(change: (host: Host) => object) {
    const lab = current();
    await lab.applyCluster();
    lab.worker.tampers.set('node-1', async ({ name }, run) => {
      if (name !== 'handOverKeys') return run();
      lab.worker.tampers.delete('node-1');
      const [result, host] = [await run(), lab.cloud.hosts[0]!];
      lab.cloud.console.stop(host, 'person');
      const { tags, ...rest } = change(host) as Partial<Host>;
      lab.cloud.console.retag(host, tags);
      Object.assign(host, rest);
      return result;
    });
    await lab.shows(await lab.create('node-1', 'server'), { phase: 'Failed' });
    return lab.cloud.hosts[0]!;
  }

  test("holds nobody up if it is another machine's, whose name is only similar", async () => {
    const tags = { installation: 'another', uid: kernel.random.uuid(), name: 'node-10' };
    await afterChange(() => ({ name: tags.name, tags }));
    await current().shows(await current().create('second', 'server'), { phase: 'Running' });
  });

  async function expectHeldUp(second: Machine) {
    const lab = current();
    const { waitingFor } = await until(async () => {
      const { status } = await lab.read(second);
      return (status.instanceId || status.waitingFor.includes('still exists')) && status;
    }, PATIENCE.timeoutMs);
    expect(waitingFor).toContain('still exists');
    lab.cloud.console.delete(lab.cloud.hosts[0]!, 'person');
    await lab.shows(second, { phase: 'Running' });
  }

  test('holds the next founder up if it has no tags, whatever its name is', async () => {
    await afterChange(() => ({ name: 'rescued' }));
    await expectHeldUp(await current().create('second', 'server'));
  });

  test('holds the next founder up if another machine has adopted it', async () => {
    const lab = current();
    const host = await afterChange(() => ({ name: 'rescued' }));
    lab.cloud.console.start(host);
    await until(() => host.isOn, PATIENCE.timeoutMs);
    const spec = { provider: 'cloud', adopt: { instanceId: host.id } };
    await lab.shows(await lab.tenure.machines.create(manifest('Machine', 'rescued', spec)), {
      phase: 'Running',
    });
    await expectHeldUp(await lab.create('second', 'server'));
  });

  test('holds nobody up if it has another name, in another account', async () => {
    const lab = current();
    await afterChange(() => ({ name: 'stranger' }));
    jest.spyOn(ConfiguredProvider.prototype, 'accountId').mockResolvedValue('another account');
    await lab.shows(await lab.create('second', 'server'), { phase: 'Running' });
  });
});
