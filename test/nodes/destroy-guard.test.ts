// Whatever a workflow remembers, no instance with a live Node is destroyed before its drain.
import type { Machine } from '../../client';
import { Providers } from '../../providers/runtime/configured-provider';
import { loadDefinitions } from '../../providers/runtime/definition';
import { parseConfig } from '../../workers/config';
import { Kubelet } from '../stand-ins/node/kubelet';
import { ROOT } from '../support/installation';
import { KUBERNETES_MISSING } from '../support/kubernetes';
import { describeUnlessMissing, eachVariant, withLongWait } from '../support/needs';
import { until } from '../support/waiting';
import { asNode, PODS, putCluster, servedWithKubernetes } from '../support/with-kubernetes';

describeUnlessMissing(KUBERNETES_MISSING, 'a Node with a pod under a budget', () => {
  const world = servedWithKubernetes();
  const it = test.concurrent;

  async function expectHeldUntilRelaxed(machine: Machine, relax: () => Promise<unknown>) {
    const { site, one, cluster, traces } = world;
    const { name } = machine.metadata;
    const isHeld = async () => (await site.read(machine)).status.waitingFor.includes(`${name}-budget`);
    await until(async () => one.existing(name).length === 0 || isHeld());
    expect(one.existing(name).map(({ state }) => state)).toEqual(['RUNNING']);
    await relax();
    await until(async () => (await traces(name)).length === 0);
    expect(await cluster.find(`${PODS}/${name}`)).toBeUndefined();
  }

  /** Makes a machine whose kubelet joins only after this has happened to its create. */
  async function joinsLate(name: string, spec: object, ending: (machine: Machine) => Promise<unknown>) {
    const { site, conducts, kubelets, guardedPod } = world;
    conducts.set(name, { notReady: 'The network is not ready.' });
    const machine = await site.create(name, asNode(spec));
    await site.shows(machine, { waitingFor: expect.stringContaining('The network is not ready') });
    await ending(machine);
    kubelets.get(name)!.conduct.notReady = undefined;
    return { machine, ...(await guardedPod(name, name)) };
  }

  it('is drained although it turned Ready after its create had timed out and was kept', async () => {
    const { site } = world;
    const spec = { onFailure: 'keep', timeouts: { create: '15s' } };
    const { machine, relax } = await joinsLate('kept', spec, (late) => site.reaches(late, 'Failed'));
    await expectHeldUntilRelaxed(await site.delete(machine), relax);
  });

  it('is drained although it turned Ready after its create was terminated', async () => {
    const { site } = world;
    const { machine, relax } = await joinsLate('terminated', {}, async (late) => {
      await site.temporal.workflow.getHandle(`create/${late.metadata.uid}`).terminate();
      await site.reaches(late, 'Failed');
    });
    await expectHeldUntilRelaxed(await site.delete(machine), relax);
  });

  it('is drained by a rollback, although it has never been Ready', async () => {
    const { site, conducts, guardedPod } = world;
    conducts.set('unready', { notReady: 'The network is not ready.' });
    const machine = await site.create('unready', asNode());
    await site.shows(machine, { waitingFor: expect.stringContaining('The network is not ready') });
    const { relax } = await guardedPod('unready', 'unready');
    await expectHeldUntilRelaxed(await site.delete(machine), relax);
  });

  it('is drained again if it was uncordoned, and given a pod, while a hook held its delete', async () => {
    const { site, cluster, guardedPod } = world;
    const machine = await site.running('reopened', asNode({ hooks: { preTerminate: ['dns'] } }));
    await site.shows(await site.delete(machine), { step: 'waitForPreTerminateHooks' });
    await cluster.patch('/api/v1/nodes/reopened', { spec: { unschedulable: null } });
    const { relax } = await guardedPod('reopened', 'reopened');
    await site.tenure.machines.releaseHook('reopened', 'dns');
    await expectHeldUntilRelaxed(machine, relax);
  });

  eachVariant(it, ['deleted', 'cancelled'])(
    'is drained when its Cluster is %s, and has a Node that outlives it',
    async (name: string) => {
      const { site, cluster, guardedPod } = world;
      const survivor = new Kubelet(cluster, new Map(), '127.0.0.9');
      await survivor.joinByHand({ name: `beside-${name}` });
      await putCluster(site, name);
      const machine = await site.running(name, asNode({ cluster: name }));
      const { relax } = await guardedPod(name, name);
      await (name === 'deleted'
        ? site.tenure.clusters.delete(name)
        : site.temporal.workflow.getHandle(`cluster/${name}`).cancel());
      await expectHeldUntilRelaxed(machine, relax);
      survivor.stop();
    },
  );

  it('is not called gone while it is Ready, although its provider has lost track of its VM', async () => {
    const { site, one, kubelets } = world;
    const machine = await site.running('untracked', asNode());
    await site.running('tracked', asNode());
    const lookups = () => one.callsAbout('untracked').length;
    one.hidden.add('untracked');
    const [before, began] = [lookups(), Date.now()];
    // A new VM is given ten seconds to show in its provider's reads.
    await until(() => lookups() > before + 5 && Date.now() > began + 14_000);
    expect((await site.read(machine)).status.phase).toBe('Running');
    kubelets.get('untracked')!.stop();
    await site.shows(machine, { failure: { reason: 'InstanceGone' } });
  });

  withLongWait(
    it,
    'holds its drain for only a minute beyond its grace period, if the Node is not Ready',
    async () => {
      const { site, kubelets, pod } = world;
      const machine = await site.running('wedged', asNode());
      await pod('wedged', 'undying', { spec: { terminationGracePeriodSeconds: 1 } });
      Object.assign(kubelets.get('wedged')!.conduct, { keepsPods: true, notReady: 'PLEG is not healthy' });
      await site.shows(await site.delete(machine), {
        waitingFor: expect.stringContaining('default/undying'),
      });
      expect((await site.reaches(machine, 'Deleted')).status.leftovers).toEqual([]);
    },
  );

  it('is destroyed with force, and the log says who asked and that the drain was skipped', async () => {
    const { site, guardedPod } = world;
    const machine = await site.running('recorded', asNode());
    await guardedPod('recorded', 'recorded');
    await site.deleted(machine, { force: true });
    expect(site.log.match(/^.*Destroying instance \d+ of recorded.*$/gm)).toEqual([
      expect.stringMatching(/admin.*skipped by force/),
    ]);
  });
});

test("a provider's destroy is out of reach once the provider has been opened", async () => {
  const config = await parseConfig({ providers: { local: { type: 'local' } } }, ROOT);
  const providers = await Providers.open(await loadDefinitions(config.providers, ROOT), {
    ...config,
    installation: 'none',
  } as never);
  expect(Object.keys(providers.get('local').driver)).toEqual(expect.not.arrayContaining(['destroy']));
  expect(await providers.get('local').driver.list()).toEqual([]);
});
