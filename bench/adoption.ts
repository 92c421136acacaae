import { type Json, KUBERNETES_MISSING } from '../test/support/kubernetes';
import { poolManifest } from '../test/support/pools';
import { until } from '../test/support/waiting';
import { asNode, type KubernetesWorld, putCluster, withKubernetes } from '../test/support/with-kubernetes';
import { report, timed } from './figures';

const SIZE = 200;
const PATIENCE_MS = 600_000;

/** Compares adopting a pool's nodes, and changing their label, with creating as many local machines. */
export async function adoption(): Promise<void> {
  if (KUBERNETES_MISSING) return console.log(`Skipping the adoption: it needs ${KUBERNETES_MISSING}.`);
  // These Nodes have no kubelets, which would take much of the two cores. So the node controller must not miss them.
  const world = await withKubernetes({ watchInterval: '10s' }, {}, { gracePeriod: '1h' });
  const { site, cluster } = world;
  const { pools, adoptions } = site.tenure;
  const settled = (name: string): Promise<unknown> =>
    until(async () => {
      const { settled, ready } = (await pools.get(name)).status;
      return settled && ready === SIZE;
    }, PATIENCE_MS);
  try {
    await site.start();
    await putCluster(site, 'prod');
    await makeNodes(world);
    await pools.put(poolManifest('apps', { replicas: 0, template: asNode() }));

    const creating = await timed(async () => {
      await pools.put(poolManifest('local', { replicas: SIZE, template: { provider: 'local' } }));
      await settled('local');
    });
    report({ name: `Creating ${SIZE} local machines in a pool`, value: creating, unit: 'ms' });
    await pools.waitUntilDeleted(await pools.delete('local'));

    const request = { cluster: 'prod', provider: 'one', pool: 'apps' };
    const adopting = await timed(async () => {
      await adoptions.adopt(request, await adoptions.plan(request));
      await settled('apps');
    });
    report({ name: `Adopting ${SIZE} nodes into a pool`, value: adopting, unit: 'ms', target: creating });

    const labelled = async (): Promise<number> =>
      (await cluster.admin.list<Json>('/api/v1/nodes', { query: { labelSelector: 'team=blue' } })).items
        .length;
    const labelling = await timed(async () => {
      await pools.put(poolManifest('apps', { template: asNode({ node: { labels: { team: 'blue' } } }) }));
      await until(async () => (await labelled()) === SIZE, PATIENCE_MS);
    });
    report({
      name: `Changing a label, until all ${SIZE} Nodes have it`,
      value: labelling,
      unit: 'ms',
      target: creating,
    });
  } finally {
    await world.close();
  }
}

async function makeNodes({ one, cluster }: KubernetesWorld): Promise<void> {
  for (let index = 0; index < SIZE; index++) {
    const name = `node-${index}`;
    const address = one.instantiate('tenure', 0, name, false).vectors('NIC')[0]!.IP;
    const status = {
      addresses: [{ type: 'InternalIP', address }],
      conditions: [{ type: 'Ready', status: 'True', lastHeartbeatTime: new Date().toISOString() }],
    };
    await cluster.create('/api/v1/nodes', { metadata: { name }, status });
  }
}
