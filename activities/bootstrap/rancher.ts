// RKE2 and k3s, which share their configuration and their tokens.
import { createHash } from 'node:crypto';
import { isServer } from '../../model/roles';
import { quote } from '../shell';
import {
  certificatesIn,
  type Join,
  type JoinRequest,
  kubeletArguments,
  kubeletLabels,
  overlaid,
  taintsOf,
  toYaml,
} from './join';
import { forgetCrashes, waitWhile } from './service-watch';

export async function rancherJoin(request: JoinRequest): Promise<Join> {
  const { name, roles, cluster, address, ca, version } = request;
  const { distribution } = cluster;
  const type = isServer(roles) ? 'server' : 'agent';
  const lacks = (role: (typeof roles)[number]): true | undefined =>
    (isServer(roles) && !roles.includes(role)) || undefined;
  const token = request.token ?? (await request.secret(cluster.serverToken!)).trim();
  const config = {
    server: `https://${address}`,
    // The long form makes the host check the server's CA before it sends the token.
    token: token.startsWith('K10') ? token : `K10${caHash(ca)}::${request.token ? '' : 'server:'}${token}`,
    'node-name': name,
    // A key that ends in + adds to what the host's other configuration files say.
    'node-label+': kubeletLabels(request),
    'node-taint+': taintsOf(request).map(
      ({ key, value, effect }) => `${key}${value ? `=${value}` : ''}:${effect}`,
    ),
    'kubelet-arg+': request.node?.kubeletArgs && kubeletArguments(request).map((pair) => pair.join('=')),
    'disable-etcd': lacks('etcd'),
    'disable-apiserver': lacks('control-plane'),
    'disable-controller-manager': lacks('control-plane'),
    'disable-scheduler': lacks('control-plane'),
  };

  const unit = distribution === 'rke2' ? `rke2-${type}` : type === 'server' ? 'k3s' : 'k3s-agent';
  const install =
    distribution === 'rke2'
      ? `curl -fsSL https://get.rke2.io | INSTALL_RKE2_VERSION=${quote(version)} INSTALL_RKE2_TYPE=${type} sh -`
      : `curl -fsSL https://get.k3s.io | INSTALL_K3S_VERSION=${quote(version)} INSTALL_K3S_SKIP_START=true sh -s - ${type}`;
  return {
    files: [
      {
        path: `/etc/rancher/${distribution}/config.yaml.d/90-tenure.yaml`,
        content: toYaml(overlaid(request.node?.joinConfig, config)),
      },
    ],
    script: [
      `systemctl cat ${unit} >/dev/null 2>&1 || ${install}`,
      `systemctl enable ${unit}`,
      ...forgetCrashes(unit),
      `systemctl start --no-block ${unit}`,
      ...waitWhile(`! systemctl is-active --quiet ${unit}`, unit),
    ].join('\n'),
  };
}

/** Of the file as it stands if it has one certificate, and otherwise of the root that the first leads to. */
function caHash(pem: string): string {
  const bundle = certificatesIn(pem);
  let root = bundle[0]!;
  for (let depth = 1; depth < bundle.length; depth++) {
    root = bundle.find((issuer) => root.checkIssued(issuer)) ?? root;
  }
  return createHash('sha256')
    .update(bundle.length > 1 ? root.raw : pem)
    .digest('hex');
}
