// The kubeadm settings with which a restored control plane starts, if no API server has answered for its snapshot.
import { inClusterLab, PATIENCE } from '../simulation/scenarios/cluster-lab';
import { HandMadeCluster } from '../simulation/scenarios/hand-made-cluster';
import { until } from '../support/waiting';

const current = inClusterLab();

test.each([
  { source: 'its own data', encryptsConfigMaps: false, hours: 4 },
  { source: 'the snapshot before, if etcd has them encrypted', encryptsConfigMaps: true, hours: 3 },
])('a snapshot without an API server has the settings of $source', async ({ encryptsConfigMaps, hours }) => {
  const lab = current();
  const { clusters } = lab.tenure;
  await new HandMadeCluster(lab, { servers: 3, workers: 0 }).takeOver();
  Object.assign(lab.plane, { encryptsConfigMaps });
  const { objects } = lab.cluster.api;
  const config = objects.get('configmaps', 'kube-system/kubeadm-config')!.data.ClusterConfiguration;
  objects.create('configmaps', { metadata: { name: 'kubelet-config', namespace: 'kube-system' } });
  const edit = (to: number) => {
    const data = { ClusterConfiguration: config.replace('2h', `${to}h`) };
    objects.patch('configmaps', 'kube-system/kubeadm-config', { data });
    objects.patch('configmaps', 'kube-system/kubelet-config', { data: { kubelet: `maxPods: ${to}00\n` } });
  };
  edit(3);
  await clusters.snapshot('prod');
  edit(4);
  const lost = lab
    .machinesOf('control')
    .map((machine) => lab.hostOf(machine))
    .slice(1);
  for (const host of lost) lab.cloud.console.delete!(host, 'person');
  await until(() => lost.every(({ isDestroyed }) => isDestroyed));

  // The first restore saves the data of the member that is left, and the second starts from that.
  const restore = async (options?: object) =>
    (await clusters.waitUntilRestored(await clusters.restore('prod', options), PATIENCE)).status.restore!;
  const { savedAs } = await restore();
  const started: string[] = [];
  lab.world.on('serverJoining', ({ config }) => started.push(config));
  await restore({ snapshot: savedAs });
  expect(started[0]).toMatch(new RegExp(`value: "${hours}h".*maxPods: ${hours}00`, 's'));
});
