// What the first host of a managed cluster does with the keys that Tenure has sent it.
import type { Node } from '../../../../../kubernetes/objects';
import { kernel } from '../../../kernel';
import { addWorkloads } from '..';
import { ApiServer } from '../api';
import { Cluster } from '../cluster';
import { ownerReferenceTo } from '../node-objects';
import { listIn, valueIn } from '../user-data';
import { ControlPlane } from './control-plane';
import { type ServerJoin, serverTokenIn, stepMs } from './joining';

/** The add-on that a kubeadm cluster's Nodes need in order to turn Ready. */
export const NETWORK_PLUG_IN = 'network';

const COMPONENTS = ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler'];

export function found(founder: ServerJoin) {
  const { join, server, files } = founder;
  const { world, distribution, config, version } = join;
  const isKubeadm = distribution === 'kubeadm';
  const file = (kubeadm: string, rancher: string) =>
    files.get(
      isKubeadm ? `/etc/kubernetes/pki/${kubeadm}` : `/var/lib/rancher/${distribution}/server/tls/${rancher}`,
    )!;
  const endpoint = valueIn(config, 'controlPlaneEndpoint') ?? `${listIn(config, 'tls-san')[0]}:6443`;
  const record = [...world.records.clusters.values()].find(
    ({ spec }) => `${spec.endpoint?.host}:6443` === endpoint,
  );

  const ca = { cert: file('ca.crt', 'server-ca.crt'), key: file('ca.key', 'server-ca.key') };
  const api = new ApiServer(`https://${endpoint}`, {
    ca: ca.cert,
    clientCa: file('ca.crt', 'client-ca.crt'),
    version,
  });
  const cluster = new Cluster(world, { name: record?.metadata.name ?? endpoint, distribution, api, ca });
  cluster.manifest = {
    ...cluster.manifest,
    spec: { distribution, version, endpoint: record?.spec.endpoint },
  };
  const keys = {
    etcdCa: file('etcd/ca.crt', 'etcd/server-ca.crt'),
    serverToken: serverTokenIn(files, distribution),
  };
  const plane = new ControlPlane(cluster, keys, true);
  if (kernel.random.chance(0.5)) addWorkloads(cluster, kernel.random);
  if (distribution !== 'k3s') runStaticPods(plane);
  if (isKubeadm) awaitNetworkPlugIn(cluster);
  if ([...files.keys()].some((path) => path.endsWith('kube-vip.yaml'))) electHolderOfVirtualIp(plane);

  plane.addVoter(server);
  plane.tell(server.member!, 'founds the cluster');
  world.emit('clusterFounded', plane, join.host);
  if (founder.flaw === 'memberNeverStarts') return;
  join.after(stepMs() + world.controlPlanes.firstPullMs, () => {
    server.hasStarted = true;
    plane.refresh();
    if (isKubeadm) founder.startKubelet();
    join.after(stepMs() + world.controlPlanes.firstPullMs, () => {
      if (isKubeadm) installComponents(cluster, config);
      founder.finish();
    });
  });
}

/** The last phases of `kubeadm init`. */
export function installComponents({ api: { objects, version } }: Cluster, config: string) {
  const workload = (name: string, image: string) => ({
    metadata: { name, namespace: 'kube-system' },
    spec: { template: { spec: { containers: [{ name, image: `registry.k8s.io/${image}` }] } } },
  });
  objects.create('configmaps', {
    metadata: { name: 'kubeadm-config', namespace: 'kube-system' },
    data: { ClusterConfiguration: config.slice(config.indexOf('---\n') + 4) },
  });
  objects.create('rolebindings', {
    metadata: { name: 'kubeadm:bootstrap-signer-clusterinfo', namespace: 'kube-public' },
  });
  objects.create(
    'deployments',
    workload('coredns', `coredns/coredns:v1.${Number(version.split('.')[1]) - 21}.0`),
  );
  objects.create('daemonsets', workload('kube-proxy', `kube-proxy:${version}`));
}

function awaitNetworkPlugIn(cluster: Cluster) {
  cluster.setNetwork(false);
  cluster.api.objects.on('daemonsets', ({ object }) => {
    if (object.metadata.name === NETWORK_PLUG_IN) cluster.after(stepMs(), () => cluster.setNetwork(true));
  });
}

/** The kubelet makes a mirror pod for each, as soon as it has a Node. */
export function runStaticPods(plane: ControlPlane) {
  const { cluster } = plane;
  cluster.api.objects.on(
    'nodes',
    ({ type, object }) => type === 'ADDED' && cluster.after(stepMs(), () => mirrorStaticPods(plane, object)),
  );
}

export function mirrorStaticPods({ cluster, servers }: ControlPlane, node: Node) {
  const { objects } = cluster.api;
  const nodeName = node.metadata.name;
  const server = [...servers].find(({ kubelet }) => kubelet?.node?.metadata.uid === node.metadata.uid);
  for (const component of server?.roles.runsApiServer ? COMPONENTS : []) {
    const metadata = {
      name: `${component}-${nodeName}`,
      namespace: 'kube-system',
      labels: { component },
      annotations: { 'kubernetes.io/config.mirror': component },
      ownerReferences: [ownerReferenceTo({ ...node })],
    };
    const spec = { nodeName, hostNetwork: true, containers: [], tolerations: [{ operator: 'Exists' }] };
    objects.delete('pods', `kube-system/${metadata.name}`, { gracePeriodSeconds: 0 });
    objects.create('pods', { metadata, spec, status: { phase: 'Pending' } });
  }
}

/** kube-vip keeps a Lease. The address itself moves at once here, so the API does not depend on that. */
function electHolderOfVirtualIp(plane: ControlPlane) {
  const { objects } = plane.cluster.api;
  const key = 'kube-system/tenure-virtual-ip';
  objects.create('leases', { metadata: { name: 'tenure-virtual-ip', namespace: 'kube-system' }, spec: {} });
  plane.on('changed', () => {
    const candidates = [...plane.servers]
      .filter(({ servesApi }) => servesApi)
      .map(({ nodeName }) => nodeName);
    if (!plane.etcd.hasQuorum || candidates.includes(objects.get('leases', key)!.spec.holderIdentity!)) {
      return;
    }
    objects.patch('leases', key, { spec: { holderIdentity: candidates[0] } });
  });
}
