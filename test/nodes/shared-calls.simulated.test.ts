// A worker node's steps share activities, and their starts are not written. Neither may lose or hide anything.
import { AsyncResource } from 'node:async_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Machine } from '../../client';
import { Fleet } from '../../store/fleet';
import type { Connection } from '../simulation/temporal/client';
import { startFaultyWorker, type Tamper } from '../support/faulty-worker';
import { TestPool } from '../support/pools';
import { eventually, gate, until } from '../support/waiting';
import { asNode, type KubernetesWorld, putCluster, withKubernetes } from '../support/with-kubernetes';

let world: KubernetesWorld;
let worker: Awaited<ReturnType<typeof startFaultyWorker>>;

beforeAll(async () => {
  world = await withKubernetes({ watchInterval: '1h' });
  await world.site.startOutsideTemporal();
  await world.site.start('api');
  worker = await startFaultyWorker(world.site);
  await putCluster(world.site, 'prod');
});
afterAll(async () => {
  await worker.stop();
  await world.close();
});

function tamperWith(name: string, tamper: Tamper) {
  worker.tampers.set(name, Object.assign(tamper, { takesSharedCalls: true }));
}

/** Creates a machine, and returns when it has been waiting for its Node for a while. */
async function waitingForNode(name: string) {
  const join = gate();
  world.conducts.set(name, { joinsAfter: join.opened });
  const machine = await world.site.shows(await world.site.create(name, asNode()), {
    waitingFor: expect.stringContaining('no Node has registered'),
  });
  return { machine, join: join.open };
}

test('each step has its own line, with the time that its own call has taken', async () => {
  const { site, one, conducts } = world;
  const booted = until(() => one.boots('lines') > 0);
  conducts.set('lines', { joinsAfter: booted.then(() => sleep(900)) });
  const { steps } = (await site.deleted(await site.running('lines', asNode()))).status;

  expect(steps.map(({ name }) => name).join(' ')).toBe(
    'checkProvider checkCluster waitForNodeName issueJoinToken createInstance startInstance waitForAddress waitForNode ' +
      'labelNode revokeJoinToken cordonNode drainNode waitForVolumes destroyInstance revokeJoinToken deleteNode',
  );
  const times = steps.flatMap(({ startedAt, finishedAt }) => [startedAt, finishedAt]);
  expect(times).toEqual(times.toSorted());
  const { startedAt, finishedAt } = steps.find(({ name }) => name === 'waitForNode')!;
  expect(Date.parse(finishedAt!) - Date.parse(startedAt)).toBeGreaterThan(500);
});

test.each(['issueJoinToken', 'startInstance'])(
  'a create that is terminated in %s, which its memo lacks, loses nothing that it has made',
  async (step) => {
    const { site, one } = world;
    const name = `terminated-${step.toLowerCase()}`;
    const [made, answer] = [gate(), gate()];
    tamperWith(name, async (_, run, call) => {
      const result = await run();
      if (call!.activityType !== step) return result;
      made.open();
      return answer.opened.then(() => result);
    });
    const machine = await site.create(name, asNode());
    await made.opened;
    const instanceId = one.existing(name)[0]?.id.toString();
    expect((await site.read(machine)).status).toMatchObject({ step, ...(instanceId && { instanceId }) });

    await site.temporal.workflow.getHandle(`create/${machine.metadata.uid}`).terminate();
    answer.open();
    expect((await site.reaches(machine, 'Failed')).status.instanceId).toBe(instanceId);
    await site.deleted(machine);
    expect(await world.traces(name)).toEqual([]);
  },
);

test('a create that runs out of time just after its instance has got an address is JoinFailed', async () => {
  const { site, conducts } = world;
  conducts.set('last-moment', { joinsAfter: gate().opened });
  const timeoutAt = Date.now() + 8_000;
  tamperWith('last-moment', async (_, run, call) => {
    if (call!.activityType === 'waitForAddress') await sleep(timeoutAt - 500 - Date.now());
    return run();
  });
  const machine = await site.create('last-moment', { ...asNode(), timeouts: { create: '8s' } });

  expect((await site.reaches(machine, 'Failed')).status.failure).toEqual({
    reason: 'JoinFailed',
    message: expect.stringContaining('in the step waitForNode'),
  });
});

test('a wait that has been dropped does not go on to label a Node that Tenure has let go of', async () => {
  const { site, cluster } = world;
  let waits = 0;
  tamperWith('kept', (_, run, call) => {
    if (call!.activityType !== 'waitForNode') return run();
    waits++;
    return run().finally(() => waits--);
  });
  const { machine, join } = await waitingForNode('kept');
  await until(() => waits > 0);
  // The host needs its token until it has joined, so the release is held up before it revokes that.
  const hasLeftWait = gate();
  tamperWith('kept', (_, run) => hasLeftWait.opened.then(run));
  await site.delete(machine, { keep: true });
  await site.untilCreateStops(machine);
  join();
  await until(async () => waits === 0 && (await cluster.node('kept')));
  hasLeftWait.open();
  await site.reaches(machine, 'Deleted');
  const { labels = {} } = (await cluster.node('kept')).metadata;
  expect(Object.keys(labels)).not.toContain('node-role.kubernetes.io/worker');
});

test('a call that was left behind stops looking for a machine that was deleted before lists showed it', async () => {
  const { site } = world;
  const { visibility } = (site.temporal.connection as unknown as Connection).temporal;
  const put = visibility.put.bind(visibility);
  const lagging = jest.spyOn(visibility, 'put').mockImplementation((run) => {
    if (run.start.workflowId !== 'machine/unlisted' || run.closedAt) put(run);
  });
  const looks = jest.spyOn(Fleet.prototype, 'has');
  await site.deleted(await site.shows(await site.create('unlisted', asNode()), { step: 'checkCluster' }));
  lagging.mockRestore();
  await sleep(30_000);
  const before = looks.mock.calls.length;
  await sleep(30_000);
  const after = looks.mock.calls.length;
  looks.mockRestore();

  expect(before).toBeGreaterThan(0);
  expect(after).toBe(before);
});

test('lists and the event stream keep the progress of a create that has ended, until its machine is listed as Running', async () => {
  const { site } = world;
  const { machine, join } = await waitingForNode('ended');
  const { visibility } = (site.temporal.connection as unknown as Connection).temporal;
  const put = visibility.put.bind(visibility);
  const lagging = jest.spyOn(visibility, 'put').mockImplementation((run) => {
    if (run.start.workflowId !== 'machine/ended') put(run);
  });
  join();
  const { instanceId, steps } = (await site.reaches(machine, 'Running')).status;
  const expected = { phase: 'Provisioning', instanceId, steps };
  const isIt = ({ metadata }: Machine) => metadata.name === 'ended';
  try {
    await eventually(async () =>
      expect((await site.tenure.machines.list()).find(isIt)!.status).toMatchObject(expected),
    );
    for await (const event of site.tenure.watch('machine')) {
      if (!('item' in event) || !isIt(event.item as Machine)) continue;
      expect(event.item).toMatchObject({ status: expected });
      break;
    }
  } finally {
    lagging.mockRestore();
  }
});

/** Holds the first attempt to issue a token for which `isLate` holds, until a wait has ended with the Node. */
function issueLate(name: string, isLate: () => boolean, meanwhile: () => Promise<unknown>) {
  let thaw: (() => Promise<unknown>) | undefined;
  tamperWith(name, async (_, run, call) => {
    if (call!.activityType === 'issueJoinToken' && isLate() && !thaw) {
      thaw = AsyncResource.bind(run);
      return meanwhile();
    }
    const result = await run();
    if (JSON.stringify(result ?? null).includes('"health"')) await thaw!();
    return result;
  });
  return () => until(() => thaw);
}

test('an attempt to issue the join token that has timed out, and runs as the Node turns Ready, leaves no token', async () => {
  issueLate(
    'frozen',
    () => true,
    () => Promise.reject(new Error('It missed its heartbeat.')),
  );
  await world.site.running('frozen', asNode());
  expect(await world.cluster.joinTokens('frozen')).toEqual([]);
});

test('an extension of the join token that runs as the Node turns Ready leaves no token', async () => {
  const { site, cluster } = world;
  let isEdited = false;
  const untilHeld = issueLate(
    'extended',
    () => isEdited,
    () => Promise.resolve(),
  );
  const { machine, join } = await waitingForNode('extended');
  isEdited = true;
  await site.tenure.machines.edit({
    ...machine,
    spec: { ...machine.spec, timeouts: { ...machine.spec.timeouts, create: '2h' } },
  });
  await untilHeld();
  join();
  await site.reaches(machine, 'Running');
  expect(await cluster.joinTokens('extended')).toEqual([]);
});

test('a pool that has forgotten its own request to delete a machine is told, if the delete takes long', async () => {
  const { site, guardedPod } = world;
  const pool = new TestPool(world, 'forgetful');
  await pool.settle({ replicas: 1, template: asNode() });
  const { name } = pool.vms[0]!;
  const { relax } = await guardedPod(name, 'guarded');
  await site.temporal.workflow
    .getHandle(`machine/${name}`)
    .executeUpdate('delete', { args: [{ by: 'pool/forgetful' }] });
  await pool.shows({ settled: false });
  await relax();
  await pool.settle();
});
