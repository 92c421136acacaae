import { asyncLocalStorage } from '@temporalio/activity';
import { sendPaced } from '../../activities/runtime/pacing';
import { systemClock } from '../../io/clock';
import { PAUSED } from '../../model/installation/pause';
import { memberOf } from '../../model/pool/members';
import { memberChanged } from '../../workflows/messages/definitions';
import { kernel, MINUTE, SECOND } from '../simulation/kernel';
import { inClusterLab } from '../simulation/scenarios/cluster-lab';
import { encode } from '../simulation/temporal/payloads';
import { Cluster } from '../simulation/world/kubernetes/cluster';
import { gate, until } from '../support/waiting';

const PATIENCE = { timeoutMs: 10 * MINUTE };

describe('a pool that makes or deletes many worker nodes', () => {
  const current = inClusterLab();
  const temporal = () => current().world.tenure.temporal;

  beforeEach(async () => {
    const { world, tenure } = current();
    await tenure.clusters.put(new Cluster(world, { name: 'prod', distribution: 'kubeadm' }).manifest);
  });

  async function scaleTo(replicas: number) {
    await current().applyPool('apps', 'worker', replicas);
    await current().tenure.pools.waitUntilSettled('apps', PATIENCE);
  }

  /** Each task then waits as it would behind a long queue. */
  function slowTemporalDown() {
    temporal().enqueue = (run) => void temporal().after(300, run);
  }

  /** Counts a workflow's tasks, its writes of the memo and its ordinary activities from now on. */
  function costsOf(workflowId: string) {
    const costs = { tasks: 0, writes: 0, activities: 0 };
    let memo: unknown;
    temporal().on('task', (run) => {
      if (run.start.workflowId !== workflowId) return;
      costs.tasks++;
      if (run.memo !== memo) costs.writes++;
      memo = run.memo;
    });
    temporal().on('activity', ({ start }, { type }) => {
      if (start.workflowId === workflowId && type !== 'gatherReports') costs.activities++;
    });
    return costs;
  }

  test('hears from them, and writes its status, in batches', async () => {
    const [pool, cluster] = [costsOf('pool/apps'), costsOf('cluster/prod')];
    await scaleTo(100);
    await scaleTo(0);

    // Each machine reports at least twice. The slower the cloud that is drawn, the more batches there are.
    expect(pool.tasks).toBeLessThan(80);
    expect(pool.writes).toBeLessThan(80);
    expect(pool.activities).toBeLessThan(20);
    expect(cluster.tasks).toBeLessThan(20);
  });

  test('never lets more reports gather than the 100 that Temporal keeps back during a task', async () => {
    const lab = current();
    lab.cloud.link.set('silent');
    await lab.applyPool('apps', 'worker', 85);
    await until(() => lab.machinesOf('apps').length === 85, MINUTE);
    const pool = temporal().find('pool/apps')!;
    let most = 0;
    for (const machine of [...lab.machinesOf('apps'), ...lab.machinesOf('apps')]) {
      const args = [machine.owner!.uid, memberOf(machine)];
      temporal().signal(pool, memberChanged.name, args.map(encode));
      most = Math.max(most, pool.unseen.length);
      await systemClock.sleep(3);
    }

    expect(most).toBeGreaterThan(10);
    expect(most).toBeLessThanOrEqual(100);
  });

  test('acts on each report at once while only a few are under way', async () => {
    const called = new Set<string>();
    temporal().on('activity', ({ start }, { type }) => start.type === 'pool' && called.add(type));
    await scaleTo(3);
    await scaleTo(0);

    expect([...called]).toEqual(['createMembers', 'deleteMembers']);
  });

  test.each([
    ['grows', 0, () => scaleTo(40)],
    ['shrinks', 40, () => scaleTo(0)],
    ['is deleted with its cluster', 40, () => current().deleteCluster()],
  ])('leaves room for other work in a slow Temporal as it %s', async (_, before, change) => {
    await scaleTo(before);
    slowTemporalDown();
    const startedAt: number[] = [];
    temporal().on(
      'started',
      ({ start }) => /^(create|delete)\//.test(start.workflowId) && startedAt.push(kernel.now),
    );
    await change();

    const inASecond = (from: number) => startedAt.filter((at) => at >= from && at < from + SECOND).length;
    expect(startedAt).toHaveLength(40);
    expect(Math.max(...startedAt.map(inASecond))).toBeLessThanOrEqual(8);
  });

  test('does not wait for a slow platform before it asks for the next ones', async () => {
    const lab = current();
    lab.cloud.link.set('silent');
    await lab.applyPool('apps', 'worker', 60);
    await until(() => lab.machinesOf('apps').length === 60, 5 * SECOND);
    lab.cloud.link.set('up');
  });

  test('stops deleting in the middle of a batch when the installation is paused, and then goes on', async () => {
    const lab = current();
    await scaleTo(25);
    slowTemporalDown();
    await lab.applyPool('apps', 'worker', 0);
    await until(() => lab.machinesOf('apps').some(({ deletion }) => deletion));
    await lab.tenure.installation.pause();
    const { status } = await until(async () => {
      const pool = await lab.tenure.pools.get('apps');
      return pool.status.message === PAUSED && pool;
    });

    const untouched = lab.machinesOf('apps').filter(({ deletion }) => !deletion);
    expect(untouched.length).toBeGreaterThan(0);
    expect(status.ready).toBe(untouched.length);
    await lab.tenure.installation.resume();
    await lab.tenure.pools.waitUntilSettled('apps', PATIENCE);
  });

  test("stops in the middle of its cluster's delete when a restore is announced, and then goes on", async () => {
    const lab = current();
    const untouched = () => lab.machinesOf('apps').filter(({ deletion }) => !deletion);
    await scaleTo(40);
    slowTemporalDown();
    const deleting = await lab.tenure.clusters.delete('prod');
    await until(() => untouched().length < 40);
    // The pause lasts for as long as the platform cannot be compared with the records.
    lab.cloud.link.set('silent');
    await lab.tenure.installation.pause({ restored: true });
    await until(async () => (await lab.status()).waitingFor === PAUSED, MINUTE);

    const left = untouched().length;
    lab.cloud.link.set('up');
    await lab.tenure.installation.resume();
    await lab.tenure.clusters.waitUntilDeleted(deleting, PATIENCE);
    expect(left).toBeGreaterThan(0);
  });

  test('sends the other requests although one hangs and one fails, and then fails', async () => {
    const [sent, hanging] = [[] as number[], gate()];
    const send = async (item: number) => {
      sent.push(item);
      if (item === 0) await hanging.opened;
      if (item === 5) throw new Error('It is stuck.');
      return {};
    };
    const store = { clock: systemClock } as never;
    const sending = asyncLocalStorage.run({} as never, () => sendPaced(store, [...Array(12).keys()], send));
    await Promise.race([sending, until(() => sent.length === 12)]);
    hanging.open();

    await expect(sending).rejects.toThrow('It is stuck.');
  });
});
