// Founding a cluster behind a load balancer, with the real kubeadm, etcd and control plane. The simulation has a fault
// at every step in each run, and this file only in an exhaustive one.
import { ApplicationFailure } from '@temporalio/common';
import type { Machine } from '../../client';
import { CREATE_STEPS } from '../../workflows/create';
import type { Tamper } from '../support/faulty-worker';
import { Lab, LAB_MISSING, labCluster, labMachine, NEWER } from '../support/lab';
import { describeLong, eachVariant, exhaustive } from '../support/needs';
import { startRemoteWorker } from '../support/remote-worker';
import { eventually, gate, until } from '../support/waiting';

jest.setTimeout(600_000);

/** The steps that a founder takes, from the saga's own list. */
const founder = {
  spec: { cluster: 'prod', roles: ['control-plane'] },
  footprint: { founds: true, cluster: { spec: { distribution: 'kubeadm', endpoint: {} } } },
};
const FOUNDER_STEPS = CREATE_STEPS.filter(({ step }) => step.applies?.(founder as never) ?? true).map(
  ({ step }) => step.name,
);

describeLong(LAB_MISSING, 'a cluster that Tenure founds', () => {
  let lab: Lab;
  const tampers = new Map<string, Tamper>();

  beforeAll(async () => {
    lab = await Lab.start(2);
    await startRemoteWorker(lab.site, lab.network, (name) => tampers.get(name));
  });
  afterAll(() => lab?.stop());
  // Each test founds another cluster on the same hosts.
  afterEach(() =>
    Promise.all([...lab.hosts.keys()].map((host) => lab.site.tenure.hosts.release('metal', host))),
  );

  const server = (name: string, cluster: string, spec?: object) =>
    lab.site.create(name, labMachine(cluster, 'control-plane', spec));
  const waitsFor = (machine: Machine, words: string) =>
    lab.site.shows(machine, { step: 'waitForControlPlane', waitingFor: expect.stringContaining(words) });

  async function deleteCluster(name: string) {
    const { site } = lab;
    const cluster = await site.tenure.clusters.delete(name);
    await site.tenure.clusters.waitUntilDeleted(cluster, { timeoutMs: 90_000 });
    expect(await lab.traces()).toEqual([]);
    const deleted = await site.tenure.machines.list({ cluster: name, phase: 'Deleted' });
    expect(deleted.flatMap(({ status }) => status.leftovers)).toEqual([]);
  }

  eachVariant(test, [
    ['its last step', 'prod', FOUNDER_STEPS.slice(-1)],
    ['any step', 'stage', FOUNDER_STEPS],
  ])(
    'passes from a founder that fails at %s to the next, and is never founded again once it has been',
    async (_, cluster: string, steps: string[]) => {
      const { site } = lab;
      await site.tenure.clusters.put(labCluster(cluster, {}));
      // A worker node waits through all of this, although its own timeout is shorter.
      const worker = await site.create(
        'worker',
        labMachine(cluster, 'worker', { timeouts: { create: '40s' } }),
      );
      await waitsFor(worker, 'a control-plane machine to found');

      for (const target of steps) {
        const name = `fails-in-${target.toLowerCase()}`;
        tampers.set(name, async (step, run) => {
          if (step.stage !== 'create' || step.name !== target) return run();
          if (target !== 'finishFounding') await run();
          throw ApplicationFailure.create({ type: 'ProviderRejected', message: 'Refused for the test.' });
        });
        const { status } = await site.reaches(await server(name, cluster), 'Failed');
        expect(status).toMatchObject({
          step: target,
          failure: { message: 'Refused for the test.' },
          leftovers: [],
        });
        expect(await lab.traces()).toEqual([]);
      }
      expect((await site.tenure.clusters.get(cluster)).status.foundedAt).toBeUndefined();
      expect((await site.cli('get', 'kubeconfig', cluster)).stderr).toContain('is not founded yet');

      const before = lab.inits;
      const first = await site.reaches(await server('first', cluster), 'Running');
      await site.reaches(worker, 'Running');
      expect(lab.inits).toBe(before + 1);
      expect(await lab.kubectl(cluster, 'get nodes -o name')).toBe('node/first\nnode/worker');
      await site.deleted(worker);

      // Its only control-plane host is cleaned, as after any delete that cannot reach etcd.
      await lab.hosts
        .get(first.status.instanceId!)!
        .run('systemctl stop kubelet; pkill -KILL -f "containerd-shim|^/opt/"');
      await site.deleted(first, { abandon: true });
      await until(async () =>
        (await site.tenure.clusters.get(cluster)).status.waitingFor.includes('The control plane is lost'),
      );
      const second = await server('second', cluster);
      await waitsFor(second, 'The control plane is lost');
      await eventually(async () =>
        expect((await site.tenure.clusters.get(cluster)).status).toMatchObject({
          stalled: true,
          waitingFor: expect.stringContaining('restore a snapshot'),
        }),
      );
      expect(lab.inits).toBe(before + 1);
      await site.tenure.clusters.waitUntilDeleted(await site.tenure.clusters.delete(cluster), {
        timeoutMs: 90_000,
      });
    },
  );

  exhaustive(test)(
    'lets one of two machines found it, and the other only once the first one is gone',
    async () => {
      const { site } = lab;
      await site.tenure.clusters.put(labCluster('race', {}));
      const before = lab.inits;
      const wrong = { onFailure: 'keep', userData: '#!/bin/sh\necho v1.30.0 >/srv/version\n' };
      const machines = await Promise.all(['race-a', 'race-b'].map((name) => server(name, 'race', wrong)));
      const failed = await until(async () =>
        (await Promise.all(machines.map((each) => site.read(each)))).find(
          ({ status }) => status.phase === 'Failed',
        ),
      );
      expect(failed.status.failure).toMatchObject({
        reason: 'JoinFailed',
        message: expect.stringContaining(`the host has kubelet v1.30.0, but the machine must run ${NEWER}`),
      });

      const other = machines.find(({ metadata }) => metadata.uid !== failed.metadata.uid)!;
      expect(
        (await waitsFor(other, 'until its instance is confirmed gone')).status.instanceId,
      ).toBeUndefined();
      await site.deleted(failed);
      await site.shows(other, { phase: 'Failed', instanceId: expect.any(String) });
      expect(lab.inits).toBe(before);
      await deleteCluster('race');
    },
  );

  eachVariant(test, ['handOverKeys', 'waitForNode', 'finishFounding'])(
    'that is deleted just after %s leaves nothing, and its keys go last',
    async (target: string) => {
      const { site } = lab;
      const name = target.toLowerCase();
      const { metadata } = await site.tenure.clusters.put(labCluster(name, {}));
      const [reached, resume] = [gate(), gate()];
      let keysDuringTeardown: string | undefined;
      tampers.set(name, async (step, run) => {
        const result = await run();
        if (step.name === 'destroyInstance') {
          keysDuringTeardown = await site.workflowStatus(`keys/${metadata.uid}`);
        }
        if (step.stage === 'create' && step.name === target) {
          reached.open();
          await resume.opened;
        }
        return result;
      });
      const machine = await server(name, name);
      await reached.opened;
      await site.tenure.clusters.delete(name);
      await site.untilCreateStops(machine);
      resume.open();
      await eventually(async () => expect((await site.read(machine)).status.phase).toBe('Deleted'));
      await until(async () => (await site.workflowStatus(`cluster/${name}`)) === 'COMPLETED');
      expect(keysDuringTeardown).toBe('RUNNING');
      expect([...(await lab.traces()), ...(await site.read(machine)).status.leftovers]).toEqual([]);
      expect(await site.workflowStatus(`keys/${metadata.uid}`)).not.toBe('RUNNING');
    },
  );
});
