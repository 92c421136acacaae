import type { ChildProcess } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { serveAutoscaler } from '../test/support/autoscaler';
import { KUBERNETES_MISSING } from '../test/support/kubernetes';
import { addressPoolManifest, TestPool } from '../test/support/pools';
import { until } from '../test/support/waiting';
import { asNode, type KubernetesWorld, putCluster, withKubernetes } from '../test/support/with-kubernetes';
import { onOne } from '../test/support/with-opennebula';
import { median, report, samples, timed } from './figures';

const NODES = 1_000;
const NO_LEASE = { code: 0x4000, message: 'Cannot get IP/MAC lease from virtual network 0.' };

export async function capacity(): Promise<void> {
  if (KUBERNETES_MISSING) return console.log(`Skipping capacity: it needs ${KUBERNETES_MISSING}.`);
  const world = await withKubernetes({ watchInterval: '10s' });
  try {
    const autoscaler = await serveAutoscaler(world);
    const temporal = await world.site.startOutsideTemporal();
    await world.site.start();
    await putCluster(world.site, 'prod');
    for (const naming of ['random', 'ordinal']) {
      const gaps = await samples(7, (index) => fallBack(world, `${naming}${index}`, naming));
      report({
        name: `"No capacity" to the fallback's create, ${naming} names, median of 7`,
        value: median(gaps),
        unit: 'ms',
        target: 2_000,
      });
      report({ name: '  the slowest', value: Math.max(...gaps), unit: 'ms', target: 2_000 });
    }
    await answerAutoscaler(world, autoscaler.clientFor(autoscaler.ca.issue('/CN=prod')), temporal.child!);
  } finally {
    await world.close();
  }
}

async function fallBack(world: KubernetesWorld, name: string, naming: string): Promise<number> {
  const { one } = world;
  const before = one.calls.length;
  one.inject({ method: 'one.template.instantiate', times: 1, fails: NO_LEASE });
  await new TestPool(world, name).settle({
    naming,
    fallbacks: [{ instance: { vcpu: 1 } }],
    template: asNode(),
  });
  const [refused, accepted] = one.calls
    .slice(before)
    .filter(({ method }) => method === 'one.template.instantiate');
  return accepted!.at - refused!.at;
}

/** The machines wait for an address pool that is empty, because two cores cannot run a thousand kubelets. */
async function answerAutoscaler(
  world: KubernetesWorld,
  call: ReturnType<Awaited<ReturnType<typeof serveAutoscaler>>['clientFor']>,
  temporal: ChildProcess,
): Promise<void> {
  const { site } = world;
  await site.tenure.addressPools.put(
    addressPoolManifest('empty', { ranges: ['10.0.0.1'], prefix: 24, gateway: '10.0.0.1' }),
  );
  const template = onOne({ cluster: 'prod', addressPool: 'empty', timeouts: { create: '24h' } });
  await new TestPool(world, 'large').put({ replicas: NODES, autoscale: { min: 1, max: NODES }, template });
  const machines = await until(async () => {
    await sleep(10_000);
    const all = await site.tenure.machines.list({ pool: 'large' });
    return all.filter(({ status }) => status.waitingFor.includes('no free address')).length === NODES && all;
  }, 900_000);

  await call('Refresh');
  report({
    name: `The autoscaler's refresh, with ${NODES} machines`,
    value: await timed(() => call('Refresh')),
    unit: 'ms',
  });
  // Temporal is frozen meanwhile, so that a single call to it would hang.
  temporal.kill('SIGSTOP');
  const took = await timed(async () => {
    const { instances } = (await call('NodeGroupNodes', { id: 'large' })) as { instances: unknown[] };
    for (const { metadata } of machines) {
      await call('NodeGroupForNode', { node: { labels: { 'tenure/uid': metadata.uid } } });
    }
    if (instances.length !== NODES) throw new Error(`It has listed ${instances.length} instances.`);
  }).finally(() => temporal.kill('SIGCONT'));
  report({ name: '  its list, and a call for each, while Temporal is frozen', value: took, unit: 'ms' });
}
