import { setTimeout as sleep } from 'node:timers/promises';
import type { Machine } from '../client';
import { KUBERNETES_MISSING } from '../test/support/kubernetes';
import { gate, until } from '../test/support/waiting';
import {
  asNode,
  type KubernetesWorld,
  PODS,
  putCluster,
  withKubernetes,
} from '../test/support/with-kubernetes';
import { median, report, samples } from './figures';

export async function nodes(): Promise<void> {
  if (KUBERNETES_MISSING) return console.log(`Skipping the nodes: they need ${KUBERNETES_MISSING}.`);
  const world = await withKubernetes({ watchInterval: '10s' });
  try {
    await world.site.start();
    await putCluster(world.site, 'prod');

    const timings: Awaited<ReturnType<typeof life>>[] = [];
    await samples(7, async (index) => timings.push(await life(world, `node-${index}`)));
    for (const [key, name] of [
      ['running', 'Node Ready to Running'],
      ['evicted', 'Budget relaxed to the eviction'],
      ['drained', "Last pod gone to the drain's end"],
    ] as const) {
      const values = timings.map((timing) => timing[key]);
      report({ name: `${name}, median of 7`, value: median(values), unit: 'ms', target: 2_000 });
      report({ name: '  the slowest', value: Math.max(...values), unit: 'ms', target: 2_000 });
    }

    world.conducts.set('*', { joinsAfter: gate().opened });
    const few = await requestsWhileWaiting(world, 0, 5);
    report({ name: "Requests to the cluster's API in 40 s, with 5 machines waiting", value: few, unit: '' });
    // A watch is renewed every 20 s, so a count over 40 s can differ by one.
    report({
      name: '  with 100',
      value: await requestsWhileWaiting(world, 5, 100),
      unit: '',
      target: few + 1,
    });
  } finally {
    await world.close();
  }
}

async function life(
  { site, cluster, conducts, kubelets, pod, budget }: KubernetesWorld,
  name: string,
): Promise<Record<'running' | 'evicted' | 'drained', number>> {
  const waitsFor = (machine: Machine, words: string): Promise<unknown> =>
    until(async () => (await site.read(machine)).status.waitingFor.includes(words));
  const since = async (began: number, condition: () => Promise<unknown>): Promise<number> => {
    while (!(await condition())) await sleep(10);
    return Date.now() - began;
  };

  conducts.set(name, { notReady: 'starting', keepsPods: true });
  const machine = await site.create(name, asNode());
  await waitsFor(machine, 'not Ready');
  kubelets.get(name)!.conduct.notReady = undefined;
  await cluster.patch(`/api/v1/nodes/${name}/status`, {
    status: { conditions: [{ type: 'Ready', status: 'True' }] },
  });
  const running = await since(Date.now(), async () => (await site.read(machine)).status.phase === 'Running');

  await pod(name, name);
  const { relax } = await budget(name);
  await waitsFor(await site.delete(machine), 'budget');
  await relax();
  const evicted = await since(
    Date.now(),
    async () => (await cluster.find(`${PODS}/${name}`)).metadata.deletionTimestamp,
  );

  await waitsFor(machine, 'to end');
  await cluster.admin.call('DELETE', `${PODS}/${name}`, { body: { gracePeriodSeconds: 0 } });
  const drained = await since(Date.now(), async () => (await site.read(machine)).status.step !== 'drainNode');
  await site.reaches(machine, 'Deleted');
  return { running, evicted, drained };
}

async function requestsWhileWaiting(
  { site, cluster }: KubernetesWorld,
  from: number,
  total: number,
): Promise<number> {
  for (let index = from; index < total; index++) await site.create(`waiting-${index}`, asNode());
  await until(
    async () =>
      (await site.tenure.machines.list()).filter(({ status }) => status.waitingFor.includes('no Node'))
        .length === total,
    300_000,
  );
  // The watches that the drains needed end when they have been idle for a while.
  if (from === 0) await sleep(50_000);
  const before = cluster.requests().length;
  await sleep(40_000);
  return cluster.requests().length - before;
}
