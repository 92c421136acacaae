// A cluster that a list lacks, or a Node that another cluster lacks, is no proof that an instance has never served.
import { systemClock } from '../../io/clock';
import { ClusterClients } from '../../kubernetes/cluster-client';
import { Kubernetes } from '../support/kubernetes';
import { until } from '../support/waiting';
import { asNode, type KubernetesWorld, PODS, putCluster, withKubernetes } from '../support/with-kubernetes';
import { strayOn } from '../support/with-opennebula';

let world: KubernetesWorld;
let other: Kubernetes;

beforeEach(async () => {
  [world, other] = await Promise.all([withKubernetes(), Kubernetes.start()]);
  await world.site.start();
  await putCluster(world.site, 'prod');
  await world.site.running('model', asNode());
});
afterEach(() => Promise.all([world.close(), other.stop()]));

const leadTo = (cluster: Kubernetes) => world.site.write('secrets/kubeconfig', cluster.kubeconfig());

/** Makes an orphan whose Node runs a pod under a budget. */
async function servingOrphan() {
  const { site, cluster, one, foreignNode, guardedPod } = world;
  const vm = await foreignNode('found');
  const { uid, vm: stray } = strayOn(one, 'model', { held: true });
  vm.userTemplate.push(...stray.userTemplate.filter(([key]) => key.startsWith('TENURE')));
  stray.act('terminate');
  await cluster.patch('/api/v1/nodes/found', { metadata: { labels: { 'tenure/uid': uid } } });
  await guardedPod('found', 'found');
  const read = async () => (await site.tenure.orphans.list()).find((each) => each.instanceId === `${vm.id}`);
  await until(read);
  return {
    delete: () => site.cli('delete', 'orphan', `one/${vm.id}`),
    async expectHeldBy(words: string) {
      await until(async () => vm.state !== 'RUNNING' || (await read())?.waitingFor?.includes(words));
      expect(vm.state).toBe('RUNNING');
      expect(await cluster.find(`${PODS}/found`)).toBeDefined();
    },
  };
}

test('a list has a Cluster whose workflow has been terminated, and none that was deleted after that', async () => {
  const { site } = world;
  const names = async () => (await site.tenure.clusters.list()).map(({ metadata }) => metadata.name);
  await putCluster(site, 'lab');
  await until(async () => (await names()).includes('lab'));
  await site.temporal.workflow.getHandle('cluster/lab').terminate();
  for (let read = 0; read < 50; read++) expect(await names()).toEqual(['lab', 'prod']);
  await site.tenure.clusters.waitUntilDeleted(await site.tenure.clusters.delete('lab'));
  await until(async () => !(await names()).includes('lab'));
});

test("an orphan is not destroyed while a Cluster's kubeconfig leads away from its machines", async () => {
  const orphan = await servingOrphan();
  leadTo(other);
  await orphan.delete();
  await orphan.expectHeldBy('another cluster');
});

test('an orphan is not destroyed while the kubeconfig of a Cluster without machines leads elsewhere', async () => {
  const orphan = await servingOrphan();
  await world.site.deleted(await world.site.tenure.machines.get('model'));
  leadTo(other);
  await world.site.restart('SIGTERM');
  await orphan.delete();
  await orphan.expectHeldBy('no Cluster has a Node for it');
});

test("a new machine does not join the cluster to which a kubeconfig has strayed from its Cluster's machines", async () => {
  const { site, one, cluster } = world;
  leadTo(other);
  const machine = await site.create('late', asNode());
  await until(
    async () =>
      one.existing('late')[0] || /another cluster/.test((await site.read(machine)).status.waitingFor),
  );
  expect(one.existing('late')).toEqual([]);
  leadTo(cluster);
  await site.reaches(machine, 'Running');
});

test('every call for a machine fails once its kubeconfig leads elsewhere, although an earlier call has passed', async () => {
  const { site, cluster } = world;
  let kubeconfig = cluster.kubeconfig();
  const clusters = new ClusterClients({ text: async () => kubeconfig } as never, systemClock);
  const { metadata } = await cluster.find('/api/v1/namespaces/kube-system');
  const { spec } = await site.tenure.clusters.get('prod');
  const client = clusters.of({ cluster: { spec, id: metadata.uid } });
  expect([...(await client.nodes.next(0)).keys()]).toContain('model');

  kubeconfig = other.kubeconfig();
  await expect(client.api()).rejects.toThrow('another cluster');
  await expect(client.nodes.next(0)).rejects.toThrow('another cluster');
  kubeconfig = cluster.kubeconfig();
  expect([...(await client.nodes.next(0)).keys()]).toContain('model');
});
