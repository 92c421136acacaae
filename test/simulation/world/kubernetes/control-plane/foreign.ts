// The control plane of a cluster that somebody has built without Tenure.
import { pkiFiles } from '../../../../../kubernetes/kubeadm/pki';
import { DAY, kernel } from '../../../kernel';
import { makeAuthority, makeKey, sign } from '../../../substitutes/certificates';
import type { Platform } from '../../platforms/platform';
import type { Cluster } from '../cluster';
import { ControlPlane } from './control-plane';
import { CONTROL_PLANE_ROLE } from './rancher';
import { Server } from './server';

/** Gives Tenure the secrets with which its machines can be part of the control plane. */
function shareKeys({ world, name, distribution, ca, manifest }: Cluster) {
  const secret = (what: string, content: string) => {
    world.writeSecret(`${name}-${what}`, content);
    return { secret: `${name}-${what}` };
  };
  const [etcdCa, frontProxy, key] = [makeAuthority('etcd-ca'), makeAuthority('front-proxy-ca'), makeKey()];
  const serviceAccountKey = makeKey();
  const pki = pkiFiles({ serverCa: ca, frontProxyCa: frontProxy, etcdCa, serviceAccountKey });
  const files = Object.fromEntries(pki.map(({ path, content }) => [path, content]));
  if (distribution !== 'kubeadm') {
    const serverToken = kernel.random.bytes(16).toString('hex');
    manifest.spec.serverToken = secret('server-token', serverToken);
    files[`/var/lib/rancher/${distribution}/server/token`] = `${serverToken}\n`;
    return { etcdCa: etcdCa.cert, serverToken, files };
  }
  const cert = sign({ user: 'tenure' }, key, etcdCa.key, kernel.now, kernel.now + 36_500 * DAY);
  manifest.spec.etcd = {
    ca: secret('etcd-ca', etcdCa.cert),
    cert: secret('etcd-cert', cert),
    key: secret('etcd-key', key),
  };
  manifest.spec.certificates = {
    caKey: secret('ca-key', ca.key),
    frontProxyCa: secret('front-proxy-ca', frontProxy.cert),
    frontProxyCaKey: secret('front-proxy-ca-key', frontProxy.key),
    etcdCaKey: secret('etcd-ca-key', etcdCa.key),
    serviceAccountKey: secret('sa-key', serviceAccountKey),
  };
  return { etcdCa: etcdCa.cert, files };
}

/** Its servers are outside Tenure's platforms, unless one is given, where Tenure can adopt them. */
export function addForeignControlPlane(cluster: Cluster, servers: 1 | 3, platform?: Platform) {
  const { world, name, distribution } = cluster;
  const plane = new ControlPlane(cluster, shareKeys(cluster));
  const options = {
    isServer: true,
    labels: { [CONTROL_PLANE_ROLE]: distribution === 'kubeadm' ? '' : 'true' },
    taints: [{ key: CONTROL_PLANE_ROLE, effect: 'NoSchedule' }],
  };
  for (const number of [1, 2, 3].slice(0, servers)) {
    const nodeName = `${name}-server-${number}`;
    const host = platform?.makeForeignHost({ name: nodeName });
    const kubelet = host
      ? cluster.joinByHand(host, { ...options, nodeName })
      : cluster.addOutsideNode(nodeName, `203.0.113.${world.controlPlanes.servers.size + 1}`, options);
    const server = new Server(kubelet.host, nodeName, { runsApiServer: true, runsEtcd: true });
    plane.addVoter(Object.assign(server, { kubelet, hasStarted: true }));
    world.controlPlanes.servers.set(server.host, server);
  }
  plane.refresh();
  return plane;
}
