// An adoption that does not get as far as Running has made nothing Tenure's, and has taken nothing from it.
import { ApplicationFailure } from '@temporalio/common';
import type { Machine } from '../../client';
import { machineUidOf } from '../../kubernetes/identity';
import { kernel, MINUTE, SECOND } from '../simulation/kernel';
import { type ClusterLab, inClusterLab, PATIENCE } from '../simulation/scenarios/cluster-lab';
import { HandMadeCluster } from '../simulation/scenarios/hand-made-cluster';
import type { Host } from '../simulation/world/host';
import { gate, until } from '../support/waiting';

type Ending = 'fails' | 'is deleted' | 'is terminated';

function nodeOn(lab: ClusterLab, host: Host) {
  const { nodeName } = lab.world.kubelets.get(host)!;
  return lab.cluster.api.objects.list('nodes').find(({ metadata }) => metadata.name === nodeName);
}

function adopt(lab: ClusterLab, host: Host) {
  const { nodeName, isServer } = lab.world.kubelets.get(host)!;
  const provider = host.isBareMetal ? 'racks' : 'cloud';
  return lab.create(nodeName, isServer ? 'server' : 'worker', { provider, adopt: { instanceId: host.id } });
}

/** Ends the adoption of a node just after it has marked the instance and the Node. */
async function adoptUntilIt(ending: Ending, lab: ClusterLab, host: Host): Promise<Machine> {
  const { nodeName } = lab.world.kubelets.get(host)!;
  const [reached, resume] = [gate(), gate()];
  lab.worker.tampers.set(nodeName, async ({ name }, run) => {
    const result = await run();
    if (name !== 'adoptNode') return result;
    lab.worker.tampers.delete(nodeName);
    reached.open();
    await resume.opened;
    if (ending !== 'fails') return result;
    throw ApplicationFailure.create({ type: 'ProviderRejected', message: 'Refused.' });
  });
  const machine = await adopt(lab, host);
  await reached.opened;
  if (ending === 'is deleted') await lab.tenure.machines.delete(nodeName, { force: true });
  if (ending === 'is terminated') {
    await lab.world.tenure.temporalClient.workflow.getHandle(`create/${machine.metadata.uid}`).terminate();
  }
  resume.open();
  return lab.shows(machine, { phase: ending === 'is deleted' ? 'Deleted' : 'Failed' });
}

describe('an orphan', () => {
  const current = inClusterLab('kubeadm', { withRacks: true });

  const listed = async ({ tenure }: ClusterLab, host: Host) =>
    (await tenure.orphans.list()).find(({ instanceId }) => instanceId === host.id);

  /** Returns a node that a restore has forgotten. */
  async function orphanedNode(lab: ClusterLab, role: 'server' | 'worker' = 'worker') {
    await lab.applyCluster();
    await lab.shows(await lab.create('first', 'server'), { phase: 'Running' });
    const restore = lab.backUp();
    const host = lab.hostOf(await lab.shows(await lab.create('lost', role), { phase: 'Running' }));
    await restore();
    await lab.tenure.installation.resume();
    return host;
  }

  async function expectOrphan(lab: ClusterLab, host: Host, uid: string) {
    // The watcher has several rounds in which to do harm.
    await kernel.sleep(MINUTE);
    expect([host.isDestroyed, host.tags?.uid]).toEqual([false, uid]);
    expect(machineUidOf(nodeOn(lab, host) as never)).toBe(uid);
    expect(await listed(lab, host)).toMatchObject({ uid });
  }

  test.each<Ending>(['fails', 'is deleted', 'is terminated'])(
    'whose adoption %s stays one, and its delete drains it',
    async (ending) => {
      const lab = current();
      const host = await orphanedNode(lab);
      const { uid } = host.tags!;
      const machine = await adoptUntilIt(ending, lab, host);
      await expectOrphan(lab, host, uid);

      const workload = lab.cluster.workloads.add({ name: 'guarded', replicas: 1, isGuarded: true });
      workload.setBudget(0);
      await kernel.sleep(MINUTE);
      await lab.tenure.orphans.delete('cloud', host.id);
      await until(async () => (await listed(lab, host))?.waitingFor?.includes('budget'), PATIENCE.timeoutMs);
      // To remove the machine's record neither calls that delete off nor takes the tags away.
      if (ending !== 'is deleted') await lab.deleted(machine);
      await expectOrphan(lab, host, uid);

      workload.scale(0);
      await until(() => host.isDestroyed, PATIENCE.timeoutMs);
      await until(() => lab.cluster.api.objects.list('nodes').length === 1, PATIENCE.timeoutMs);
    },
  );

  test('whose adoption has failed is refused a second one, and the way out that this names works', async () => {
    const lab = current();
    const host = await orphanedNode(lab);
    const { uid } = host.tags!;
    await lab.deleted(await adoptUntilIt('fails', lab, host));

    const refusal = expect.stringContaining("take Tenure's tags off");
    await expect(adopt(lab, host)).rejects.toMatchObject({ status: 409, message: refusal });
    const plan = await lab.tenure.adoptions.plan({ cluster: 'prod', provider: 'cloud' });
    expect(plan.find(({ node }) => node === 'lost')).toMatchObject({ refusal });
    await expectOrphan(lab, host, uid);

    lab.cloud.console.retag(host, undefined);
    await lab.shows(await adopt(lab, host), { phase: 'Running' });
  });

  test('that is a host is kept by its release once its adoption has failed, and can then be adopted', async () => {
    const lab = current();
    await lab.applyCluster();
    await lab.shows(await lab.create('first', 'server'), { phase: 'Running' });
    const lost = await lab.shows(await lab.create('lost', 'worker', { provider: 'racks' }), {
      phase: 'Running',
    });
    const host = lab.hostOf(lost);
    await expect(lab.tenure.hosts.release('racks', host.id)).rejects.toMatchObject({ status: 409 });
    const restore = lab.backUp((id) => id.includes(lost.metadata.uid) || id.endsWith('/lost'));
    await restore();
    await lab.tenure.installation.resume();
    await lab.deleted(await adoptUntilIt('fails', lab, host));

    const refusal = expect.stringContaining(`tenure release host racks/${host.id}`);
    const refused = await adopt(lab, host).catch((error: unknown) => error);
    expect(await lab.tenure.hosts.release('racks', host.id)).toMatchObject({ state: 'Kept' });
    expect(refused).toMatchObject({ status: 409, message: refusal });
    await lab.shows(await adopt(lab, host), { phase: 'Running' });
  });

  test("is not given an unmarked Node on an admin's word", async () => {
    const lab = current();
    const host = await orphanedNode(lab);
    const { objects } = lab.cluster.api;
    const { conditions } = nodeOn(lab, host)!.status!;
    objects.create('nodes', { metadata: { name: 'faceless' }, status: { conditions } });
    const vouch = () =>
      lab.create('faceless', 'worker', { adopt: { instanceId: host.id, unverified: true } });

    const refusal = expect.stringContaining('does not count for an orphan');
    await expect(vouch()).rejects.toMatchObject({ status: 409, message: refusal });
    expect(machineUidOf(objects.require('nodes', 'faceless') as never)).toBe('');
    await expectOrphan(lab, host, host.tags!.uid);
  });

  test.each(['has no machine', 'has failed to be adopted'])(
    "that is a server and %s survives its founded Cluster's delete, so the worker nodes are drained",
    async (state) => {
      const lab = current();
      const host = await orphanedNode(lab, 'server');
      const machine = await lab.shows(await lab.create('worker', 'worker'), { phase: 'Running' });
      if (state !== 'has no machine') await adoptUntilIt('fails', lab, host);
      await expectDrainWithCluster(lab, machine);
    },
  );

  test("that is a dead server does not hold up its founded Cluster's delete", async () => {
    const lab = current();
    await lab.applyCluster();
    for (const name of ['first', 'second']) {
      await lab.shows(await lab.create(name, 'server'), { phase: 'Running' });
    }
    const restore = lab.backUp();
    const host = lab.hostOf(await lab.shows(await lab.create('lost', 'server'), { phase: 'Running' }));
    await restore();
    await lab.tenure.installation.resume();
    await until(async () => (await lab.status()).controlPlaneOwner === 'others', PATIENCE.timeoutMs);
    lab.cloud.console.stop(host, 'person');
    await until(async () => (await lab.status()).controlPlaneOwner === 'tenure', PATIENCE.timeoutMs);
    await lab.deleteCluster();
  });

  test('whose adoption has succeeded is let go of like any other instance', async () => {
    const lab = current();
    const host = await orphanedNode(lab);
    await lab.deleted(await lab.shows(await adopt(lab, host), { phase: 'Running' }), { keep: true });
    expect([host.tags, machineUidOf(nodeOn(lab, host) as never)]).toEqual([undefined, '']);
  });
});

describe('a control plane whose adoption has failed', () => {
  const current = inClusterLab();

  test("survives its Cluster's delete, so the worker nodes are drained", async () => {
    const lab = current();
    await new HandMadeCluster(lab, { servers: 1, workers: 1 }).apply();
    await kernel.sleep(20 * SECOND);
    const [server, worker] = [true, false].map((wanted) =>
      lab.cloud.hosts.find((host) => lab.world.kubelets.get(host)?.isServer === wanted)!,
    );
    const machine = await lab.shows(await adopt(lab, worker!), { phase: 'Running' });
    await adoptUntilIt('fails', lab, server!);
    await expectDrainWithCluster(lab, machine);
  });
});

async function expectDrainWithCluster(lab: ClusterLab, machine: Machine) {
  const worker = lab.hostOf(machine);
  const workload = lab.cluster.workloads.add({ name: 'guarded', replicas: 1, isGuarded: true });
  workload.setBudget(0);
  await kernel.sleep(MINUTE);

  await lab.tenure.clusters.delete('prod');
  await until(
    async () => worker.isDestroyed || (await lab.read(machine)).status.waitingFor.includes('budget'),
    PATIENCE.timeoutMs,
  );
  expect(worker.isDestroyed).toBe(false);
}
