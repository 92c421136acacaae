// Kubelets' requests for serving certificates. Nothing here connects to a kubelet, so none is signed.
import { kernel, SECOND } from '../../../kernel';
import { toPem } from '../../../substitutes/x509';
import type { Cluster } from '../cluster';
import type { Kubelet } from '../kubelet';

export const REQUESTS = 'certificatesigningrequests';

/** Sends a request with the kubelet's credentials, for its host's names and these. It is the kubelet's only one. */
export function askForCertificate({ cluster, nodeName, host }: Kubelet, more: string[] = []) {
  const username = `system:node:${nodeName}`;
  const names = [nodeName, ...host.addresses, ...more];
  const request = toPem('CERTIFICATE REQUEST', {
    commonNames: [username],
    organizations: ['system:nodes'],
    names: names.map((value) => ({ type: /^[\d.]+$/.test(value) ? 'ip' : 'dns', value })),
  });
  cluster.api.objects.delete(REQUESTS, nodeName);
  cluster.api.objects.create(REQUESTS, {
    // The annotations are for the checker.
    metadata: { name: nodeName, annotations: { systemUuid: host.systemUuid, forged: more.join() } },
    spec: {
      request: btoa(request),
      signerName: 'kubernetes.io/kubelet-serving',
      usages: ['digital signature', 'server auth'],
      username,
      groups: ['system:nodes', 'system:authenticated'],
    },
  });
}

export function requestServingCertificates(cluster: Cluster) {
  cluster.api.objects.on('nodes', ({ type, object: { metadata } }) => {
    const asking = type === 'ADDED' ? cluster.kubeletsNamed(metadata.name) : [];
    for (const kubelet of asking.filter(({ options }) => options.asksForCertificate)) {
      cluster.after(kernel.random.spread(10, SECOND), () => kubelet.isInTouch && askForCertificate(kubelet));
    }
  });
}
