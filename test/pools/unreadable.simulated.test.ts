// A record that cannot be read holds up only what may concern it.
import { TenureError } from '../../model/problem';
import { machine, pause } from '../../store/stored/definitions';
import { kernel, MINUTE } from '../simulation/kernel';
import { inClusterLab, PATIENCE } from '../simulation/scenarios/cluster-lab';
import { eventually, until } from '../support/waiting';

const lab = inClusterLab();
const CAUSE = 'A later release has written it.';
const QUICK = { unhealthyAfter: { Ready: '20s' } };

afterEach(() => jest.restoreAllMocks());

/** Each process that starts from now on fails to read these runs. */
async function damage(
  definition: typeof machine | typeof pause,
  isDamaged: (run: { workflowId: string; runId?: string }) => boolean,
) {
  const read = definition.read.bind(definition);
  jest.spyOn(definition, 'read').mockImplementation((run) => {
    if (isDamaged(run)) throw new TenureError(503, CAUSE);
    return read(run) as never;
  });
  await lab().restart();
}

/** The pool `apps`, beside a machine of its cluster and its provider that cannot be read. */
async function besideDamaged(replicas: number, fields?: object) {
  await lab().applyCluster();
  await lab().applyPool('control', 'server', 1);
  await lab().applyPool('apps', 'worker', replicas, { ...QUICK, ...fields });
  await lab().untilCurrent();
  const damaged = lab().hostOf(
    await lab().shows(await lab().create('damaged', 'worker'), { phase: 'Running' }),
  );
  await damage(machine, ({ workflowId }) => workflowId === 'machine/damaged');
  const hosts = lab()
    .machinesOf('apps')
    .map((each) => lab().hostOf(each));
  return { damaged, hosts, kubeletOf: (host: typeof damaged) => lab().world.kubelets.get(host)! };
}

const settled = () => lab().tenure.pools.waitUntilSettled('apps', PATIENCE);

test('a machine beside it is replaced if its Node is unhealthy, or its instance is gone', async () => {
  const { damaged, hosts, kubeletOf } = await besideDamaged(3);
  kubeletOf(hosts[0]!).setNotReady('PLEG is not healthy');
  await until(() => hosts[0]!.isDestroyed, PATIENCE.timeoutMs);
  await settled();

  const { uid } = hosts[1]!.tags!;
  await lab().applyPool('apps', 'worker', 3, { unhealthyAfter: { Ready: '24h' } });
  lab().cloud.console.delete!(hosts[1]!, 'person');
  await until(() => lab().world.records.deleted.has(uid), PATIENCE.timeoutMs);
  await settled();
  expect(damaged.isOn).toBe(true);
  expect(await lab().tenure.orphans.list()).toEqual([]);
  expect(await lab().tenure.providers.list()).toMatchObject([
    { state: 'Ready', message: expect.stringContaining(CAUSE) },
  ]);
});

test('a machine beside it is healed by a reboot', async () => {
  const { hosts, kubeletOf } = await besideDamaged(3, { healing: ['reboot'] });
  kubeletOf(hosts[0]!).stop();
  await until(() => hosts[0]!.boots === 2, PATIENCE.timeoutMs);
  expect((await settled()).status.ready).toBe(3);
});

test('a VM beside it that loses its tags is not taken for the sign of a restore', async () => {
  const { hosts } = await besideDamaged(1);
  const { uid } = hosts[0]!.tags!;
  const isPaused = async () => (await lab().tenure.installation.get()).paused;
  await kernel.sleep(MINUTE);
  lab().cloud.console.retag(hosts[0]!, undefined);
  lab().cloud.console.stop(hosts[0]!, 'person');
  await until(async () => lab().world.records.deleted.has(uid) || (await isPaused()), PATIENCE.timeoutMs);
  expect(await isPaused()).toBe(false);
});

test('silent Nodes keep their machines if it may make an outage of them', async () => {
  const { hosts, kubeletOf } = await besideDamaged(3, { maxUnhealthy: '100%' });
  for (const host of hosts.slice(0, 2)) kubeletOf(host).stop();
  await eventually(
    async () => expect((await lab().tenure.pools.get('apps')).status.message).toContain(CAUSE),
    PATIENCE.timeoutMs,
  );
  await kernel.sleep(MINUTE);
  expect(hosts.filter(({ isDestroyed }) => isDestroyed)).toEqual([]);
});

test('after a restore, it is listed as a difference, and a person can resume', async () => {
  const { tenure } = lab();
  await besideDamaged(1);
  await tenure.installation.pause({ restored: true });
  expect((await tenure.installation.get()).differences).toEqual([
    { kind: 'machine', name: 'damaged', message: expect.stringContaining(CAUSE) },
  ]);
  expect(await tenure.installation.resume()).toMatchObject({ paused: false });
});

test('with a pause that cannot be read, Tenure starts paused, says why, and can be resumed', async () => {
  const { tenure, world } = lab();
  await tenure.installation.pause();
  const { runId } = world.tenure.temporal.get('pause');
  await damage(pause, (run) => run.runId === runId);
  expect(await tenure.installation.get()).toMatchObject({
    paused: true,
    reason: expect.stringContaining(CAUSE),
  });

  await lab().applyPool('apps', 'worker', 1, { template: { provider: 'cloud' } });
  await eventually(async () => expect((await tenure.pools.get('apps')).status.message).toMatch(/paused/));
  expect(lab().machinesOf('apps')).toEqual([]);
  expect(await tenure.installation.resume()).toMatchObject({ paused: false });
  expect((await settled()).status.ready).toBe(1);
});
