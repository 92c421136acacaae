import { createHash, createPublicKey, type X509Certificate } from 'node:crypto';
import { isServer } from '../../model/roles';
import {
  certificatesIn,
  type Join,
  type JoinRequest,
  kubeletArguments,
  kubeletLabels,
  overlaid,
  taintsOf,
  toYaml,
} from '../join/request';
import { forgetCrashes, waitWhile } from '../join/systemd';

const CONFIG = '/etc/kubernetes/tenure-join.yaml';

export async function kubeadmJoin(request: JoinRequest): Promise<Join> {
  const { name, roles, address, ca, token, version } = request;
  // v1beta4 came with Kubernetes 1.31, and writes arguments as a list.
  const modern = Number(/^v1\.(\d+)/.exec(version)?.[1] ?? Infinity) >= 31;
  const args = [['node-labels', kubeletLabels(request).join(',')] as const, ...kubeletArguments(request)];
  const config = {
    apiVersion: `kubeadm.k8s.io/${modern ? 'v1beta4' : 'v1beta3'}`,
    kind: 'JoinConfiguration',
    discovery: {
      bootstrapToken: {
        apiServerEndpoint: address,
        token,
        caCertHashes: certificatesIn(ca).map(publicKeyPin),
      },
    },
    nodeRegistration: {
      name,
      taints: taintsOf(request),
      kubeletExtraArgs: modern ? args.map(([name, value]) => ({ name, value })) : Object.fromEntries(args),
    },
    controlPlane: isServer(roles) ? {} : undefined,
  };
  return {
    files: [
      { path: CONFIG, content: toYaml(overlaid(request.node?.joinConfig, config)) },
      ...(isServer(roles) ? await sharedCertificates(request) : []),
    ],
    script: [
      'systemctl enable kubelet',
      ...forgetCrashes('kubelet'),
      // kubeadm would wait four minutes for a kubelet that cannot start, and then not say why.
      `kubeadm join --config ${CONFIG} &`,
      'kubeadm=$!',
      ...waitWhile('kill -0 $kubeadm 2>/dev/null', 'kubelet', ['kill $kubeadm']),
      'wait $kubeadm',
      `rm -f ${CONFIG}`,
    ].join('\n'),
  };
}

function publicKeyPin({ publicKey }: X509Certificate): string {
  return `sha256:${createHash('sha256')
    .update(publicKey.export({ type: 'spki', format: 'der' }))
    .digest('hex')}`;
}

/**
 * Returns the certificate authorities and keys that all control-plane nodes share. kubeadm signs the other certificates
 * with them.
 */
async function sharedCertificates({ cluster, ca, secret }: JoinRequest): Promise<Join['files']> {
  const certificates = cluster.certificates!;
  const serviceAccountKey = await secret(certificates.serviceAccountKey);
  const contents = {
    'ca.crt': ca,
    'ca.key': await secret(certificates.caKey),
    'front-proxy-ca.crt': await secret(certificates.frontProxyCa),
    'front-proxy-ca.key': await secret(certificates.frontProxyCaKey),
    'etcd/ca.crt': await secret(cluster.etcd!.ca),
    'etcd/ca.key': await secret(certificates.etcdCaKey),
    'sa.key': serviceAccountKey,
    'sa.pub': String(createPublicKey(serviceAccountKey).export({ type: 'spki', format: 'pem' })),
  };
  return Object.entries(contents).map(([file, content]) => ({
    path: `/etc/kubernetes/pki/${file}`,
    content,
  }));
}
