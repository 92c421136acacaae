// A restore that loses a machine can lose its Cluster too, and an instance's tags name no cluster.
import { AdoptionClaims } from '../../store/adoptions';
import { kernel, MINUTE } from '../simulation/kernel';
import { type ClusterLab, inClusterLab, manifest, PATIENCE } from '../simulation/scenarios/cluster-lab';
import { HandMadeCluster } from '../simulation/scenarios/hand-made-cluster';
import type { Host } from '../simulation/world/host';
import { gate, until } from '../support/waiting';

const UNKNOWN = 'no Cluster has a Node for it';

const listed = async ({ tenure }: ClusterLab, host: Host) =>
  (await tenure.orphans.list()).find(({ instanceId }) => instanceId === host.id);

async function deleteOrphan(lab: ClusterLab, host: Host, options?: object) {
  await until(() => listed(lab, host), PATIENCE.timeoutMs);
  await lab.tenure.orphans.delete('cloud', host.id, options);
}

async function expectHeldBy(lab: ClusterLab, host: Host, words: string) {
  await until(
    async () => host.isDestroyed || (await listed(lab, host))?.waitingFor?.includes(words),
    PATIENCE.timeoutMs,
  );
  expect(host.isDestroyed).toBe(false);
}

async function proofOf({ tenure }: ClusterLab, host: Host) {
  await until(() => host.isDestroyed, PATIENCE.timeoutMs);
  const filter = { kind: 'orphan', name: `cloud/${host.id}`, action: 'destroy' } as const;
  return (await until(async () => (await tenure.events(filter)).items[0])).proof!.kind;
}

describe('the delete of a running orphan, after a restore from before its Cluster', () => {
  const current = inClusterLab();

  /** Leaves a server and a worker node, whose pod is under a budget. */
  async function forgetCluster(lab: ClusterLab) {
    const restore = lab.backUp();
    const made = new HandMadeCluster(lab, { servers: 1, workers: 1 });
    await made.adopt();
    const [server, worker] = ['control', 'apps'].map((pool) => lab.hostOf(lab.machinesOf(pool)[0]!));
    const workload = lab.cluster.workloads.add({ name: 'guarded', replicas: 1, isGuarded: true });
    workload.setBudget(0);
    await kernel.sleep(MINUTE);
    await restore();
    return { made, workload, server: server!, worker: worker! };
  }

  test('waits for that Cluster, and then keeps to its budgets and its quorum', async () => {
    const lab = current();
    const { made, workload, server, worker } = await forgetCluster(lab);
    for (const host of [worker, server]) {
      await deleteOrphan(lab, host);
      await expectHeldBy(lab, host, UNKNOWN);
    }

    await made.apply();
    await expectHeldBy(lab, worker, 'disruption budget');
    workload.scale(0);
    expect(await proofOf(lab, worker)).toBe('drained');
    await expectHeldBy(lab, server, 'last etcd member');
  });

  test('goes on once it is switched off, or is forced', async () => {
    const lab = current();
    const { server, worker } = await forgetCluster(lab);
    await deleteOrphan(lab, worker);
    await expectHeldBy(lab, worker, UNKNOWN);
    lab.cloud.console.stop(worker, 'person');
    expect(await proofOf(lab, worker)).toBe('stoppedServing');

    await deleteOrphan(lab, server, { force: true });
    expect(await proofOf(lab, server)).toBe('toldTo');
  });

  test('is not satisfied by a new Cluster of the same name', async () => {
    const lab = current();
    const restore = lab.backUp();
    await lab.applyCluster();
    const founder = lab.hostOf(await lab.shows(await lab.create('first', 'server'), { phase: 'Running' }));
    await restore();
    await deleteOrphan(lab, founder);
    await expectHeldBy(lab, founder, UNKNOWN);
    await lab.applyCluster();
    await kernel.sleep(2 * MINUTE);
    expect(founder.isDestroyed).toBe(false);
  });
});

describe('the adoption of an orphan', () => {
  const current = inClusterLab();
  afterEach(() => jest.restoreAllMocks());

  test('is refused if another machine has had its UID since the request was checked', async () => {
    const lab = current();
    const create = (name: string, fields?: object) =>
      lab.tenure.machines.create(manifest('Machine', name, { provider: 'cloud', ...fields }));
    const restore = lab.backUp();
    const host = lab.hostOf(await lab.shows(await create('lost'), { phase: 'Running' }));
    await restore();
    await lab.tenure.installation.resume();
    const adopt = { instanceId: host.id };

    const [checked, resume] = [gate(), gate()];
    jest.spyOn(AdoptionClaims.prototype, 'take').mockImplementationOnce(async function (
      this: AdoptionClaims,
      ...args
    ) {
      checked.open();
      await resume.opened;
      return this.take(...args);
    });
    const late = create('late', { adopt });
    await checked.opened;
    await lab.deleted(await lab.shows(await create('early', { adopt }), { phase: 'Running' }), {
      keep: true,
    });
    resume.open();
    await expect(late).rejects.toThrow('in the meantime');
  });
});
