import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { GATEWAY, type Hypervisor } from '../support/hypervisor';
import { Kubernetes, kubernetesProgram } from '../support/kubernetes';

export const JOIN_ADDRESS = `${GATEWAY}:6443`;

const KUBEADM_CONFIG = [
  {
    apiVersion: 'kubeadm.k8s.io/v1beta4',
    kind: 'InitConfiguration',
    localAPIEndpoint: { advertiseAddress: GATEWAY },
    nodeRegistration: { criSocket: 'unix:///run/containerd/containerd.sock' },
    bootstrapTokens: [{ token: 'unused.0123456789abcdef', description: 'Made by kubeadm init', ttl: '1s' }],
  },
  {
    apiVersion: 'kubeadm.k8s.io/v1beta4',
    kind: 'ClusterConfiguration',
    kubernetesVersion: 'v1.34.0',
    controlPlaneEndpoint: JOIN_ADDRESS,
  },
];

/**
 * A control plane for guests to join. It runs outside them, because two cores cannot emulate one beside its nodes. The
 * guests reach it through a socket in the hypervisor's folder, so their network still leads nowhere else.
 */
export async function controlPlaneFor(hypervisor: Hypervisor) {
  // An emulated kubelet can miss a few heartbeats.
  const cluster = await Kubernetes.start({}, { alsoAt: [GATEWAY], gracePeriod: '60s' });
  cluster.control('bootstrapsigner');

  await hypervisor.reach(Number(new URL(cluster.server).port), { at: GATEWAY, as: 6443 });

  // kubeadm itself publishes what a join reads: the cluster's address, its configuration, and the rights to both.
  copyFileSync(kubernetesProgram('kubeadm'), join(hypervisor.root, 'srv/kubeadm'));
  hypervisor.set('/srv/admin.conf', cluster.kubeconfig(cluster.adminToken, `https://${JOIN_ADDRESS}`));
  hypervisor.set('/srv/kubeadm.yaml', KUBEADM_CONFIG.map((document) => stringify(document)).join('---\n'));
  for (const phase of ['upload-config all', 'bootstrap-token']) {
    const output = await hypervisor.run(
      `/srv/kubeadm init phase ${phase} --config /srv/kubeadm.yaml --kubeconfig /srv/admin.conf 2>&1 && echo succeeded`,
    );
    if (!output.endsWith('succeeded\n')) throw new Error(output);
  }
  return { cluster, close: () => cluster.stop() };
}
