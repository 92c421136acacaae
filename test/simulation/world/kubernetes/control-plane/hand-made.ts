// A cluster that somebody has made without Tenure, with all that a takeover reads.
import { stringify } from 'yaml';
import { idOfKey } from '../../../substitutes/x509';
import type { Platform } from '../../platforms/platform';
import { Cluster, type Distribution } from '../cluster';
import { addForeignControlPlane } from './foreign';
import { installComponents, runStaticPods } from './founding';

export interface HandMade {
  name: string;
  distribution: Distribution;
  servers: 1 | 3;
  workers: number;
}

/** A setting of its control plane that Tenure knows nothing of. */
export const OWN_SETTING = 'event-ttl';

/** No pod can read a host's files in this world, so a pool of VMs says that Tenure need not look for this one. */
export const withOwnRegistries = (distribution: Distribution) => ({
  'tenure/host-files': `/etc/rancher/${distribution}/registries.yaml`,
});

export function makeClusterByHand(platform: Platform, { name, distribution, servers, workers }: HandMade) {
  const cluster = new Cluster(platform.world, { name, distribution });
  const { api } = cluster;
  const plane = addForeignControlPlane(cluster, servers, platform);
  if (distribution !== 'k3s') runStaticPods(plane);
  for (let number = 1; number <= workers; number++) {
    const nodeName = `${name}-worker-${number}`;
    const host = platform.makeForeignHost({ name: nodeName });
    if (host) cluster.joinByHand(host, { nodeName });
  }
  const file = (path: string) => plane.keys.files![`/etc/kubernetes/pki/${path}`];
  api.route('GET', /^\/openid\/v1\/jwks$/, () => ({ keys: [{ kid: idOfKey(file('sa.key')) }] }));
  api.objects.create('configmaps', {
    metadata: { name: 'extension-apiserver-authentication', namespace: 'kube-system' },
    data: { 'client-ca-file': file('ca.crt'), 'requestheader-client-ca-file': file('front-proxy-ca.crt') },
  });

  if (distribution === 'kubeadm') {
    const config = {
      apiVersion: 'kubeadm.k8s.io/v1beta4',
      kind: 'ClusterConfiguration',
      kubernetesVersion: api.version,
      controlPlaneEndpoint: cluster.joinAddress,
      networking: { podSubnet: '10.200.0.0/16', serviceSubnet: '10.201.0.0/16' },
      apiServer: { extraArgs: [{ name: OWN_SETTING, value: '2h' }] },
    };
    installComponents(cluster, `---\n${stringify(config)}`);
    return plane;
  }
  const key = `${distribution}.io/node-args`;
  const args = ['server', '--token', '********', '--kube-apiserver-arg', `${OWN_SETTING}=2h`];
  args.push('--cluster-cidr', '10.200.0.0/16', '--service-cidr', '10.201.0.0/16');
  api.objects.on('nodes', ({ type, object: { metadata } }) => {
    if (type !== 'ADDED' || !cluster.kubeletsNamed(metadata.name).some(({ isServer }) => isServer)) return;
    const annotations = { [key]: JSON.stringify(args) };
    const annotate = () => api.objects.patch('nodes', metadata.name, { metadata: { annotations } });
    cluster.after(1, () => api.objects.get('nodes', metadata.name) && annotate());
  });
  return plane;
}
