// Renders the join for RKE2 and k3s, which have the same configuration and the same kind of token.
import { quote } from '../../io/shell';
import { isManaged } from '../../model/cluster/managed/state';
import { isServer, type Role } from '../../model/machine/roles';
import {
  type Join,
  type JoinRequest,
  kubeletArguments,
  kubeletLabels,
  overlaid,
  taintsOf,
  toYaml,
} from '../join/request';
import { forgetCrashes, waitWhile } from '../join/systemd';
import { virtualIpFiles } from '../managed/endpoint';
import { resetFromSnapshot } from '../restore/script';
import { serverConfigLabels } from './server-settings';
import { longToken, passwordOf } from './token';

export function unitOf(distribution: string, roles: Role[]): string {
  if (!isServer(roles)) return `${distribution}-agent`;
  return distribution === 'k3s' ? 'k3s' : 'rke2-server';
}

/** Where the installers of RKE2 and k3s put their programs. */
export const WITH_PROGRAMS = 'PATH="$PATH:/usr/local/bin:/opt/rke2/bin:/opt/bin"';

/** Defines the shell function `installed`, which prints the program's version. */
export const defineInstalled = (program: string): string =>
  `installed() { ${WITH_PROGRAMS} ${program} --version 2>/dev/null | awk 'NR == 1 { print $3 }'; }`;

export async function rancherJoin(request: JoinRequest, founds = false): Promise<Join> {
  const { name, roles, cluster, address, ca, version } = request;
  const { distribution } = cluster;
  const type = isServer(roles) ? 'server' : 'agent';
  const lacks = (role: (typeof roles)[number]): true | undefined =>
    (isServer(roles) && !roles.includes(role)) || undefined;
  const isManagedServer = isManaged(cluster) && isServer(roles);
  const config = {
    // This stays after the join, because without it a server that has lost its data would found a second cluster.
    server: founds ? undefined : `https://${address}`,
    // RKE2 always runs etcd, and has no such setting.
    'cluster-init': (founds && distribution === 'k3s') || undefined,
    // The server token opens all of a cluster's keys, so a server gets it with the handover, and an agent never does.
    token: type === 'agent' ? longToken(ca, request.token!, false) : undefined,
    ...(isManagedServer && {
      'tls-san': [
        cluster.endpoint!.host,
        request.node?.joinConfig?.['tls-san'] ?? cluster.serverConfig?.['tls-san'] ?? [],
      ].flat(),
      'cluster-cidr': cluster.network!.pods,
      'service-cidr': cluster.network!.services,
    }),
    'node-name': name,
    // A key that ends in + adds to what the host's other configuration files say.
    'node-label+': [
      ...kubeletLabels(request),
      ...Object.entries(serverConfigLabels(cluster, roles)).map((pair) => pair.join('=')),
    ],
    'node-taint+': taintsOf(request).map(
      ({ key, value, effect }) => `${key}${value ? `=${value}` : ''}:${effect}`,
    ),
    'kubelet-arg+': request.node?.kubeletArgs && kubeletArguments(request).map((pair) => pair.join('=')),
    'disable-etcd': lacks('etcd'),
    'disable-apiserver': lacks('control-plane'),
    'disable-controller-manager': lacks('control-plane'),
    'disable-scheduler': lacks('control-plane'),
  };

  const settings = await withoutServerToken(request, {
    ...(isServer(roles) && { ...request.inherited, ...cluster.serverConfig }),
    // The kubelet of k3s expects an outside cloud controller already.
    ...(cluster.cloudProvider && distribution === 'rke2' && { 'cloud-provider-name': 'external' }),
    ...request.node?.joinConfig,
  });

  const unit = unitOf(distribution, roles);
  const install =
    distribution === 'rke2'
      ? `curl -fsSL https://get.rke2.io | INSTALL_RKE2_VERSION=${quote(version)} INSTALL_RKE2_TYPE=${type} sh -`
      : `curl -fsSL https://get.k3s.io | INSTALL_K3S_VERSION=${quote(version)} INSTALL_K3S_SKIP_START=true sh -s - ${type}`;
  return {
    files: [
      {
        path: `/etc/rancher/${distribution}/config.yaml.d/90-tenure.yaml`,
        content: toYaml(overlaid(settings, config)),
      },
      ...virtualIpFiles(request, {
        manifests: `/var/lib/rancher/${distribution}/agent/pod-manifests`,
        kubeconfig: `/etc/rancher/${distribution}/${distribution}.yaml`,
      }),
    ],
    script: [
      ...ensureVersion(distribution, version, `systemctl cat ${unit} >/dev/null 2>&1`, install),
      ...(request.restores ? resetFromSnapshot(`${WITH_PROGRAMS} ${distribution}`) : []),
      `systemctl enable ${unit}`,
      ...forgetCrashes(unit),
      `systemctl start --no-block ${unit}`,
      ...waitWhile(`! systemctl is-active --quiet ${unit}`, unit),
    ].join('\n'),
  };
}

/** Leaves out an `agent-token` that is the server token. That is its default, so nothing changes for the host. */
async function withoutServerToken(
  { cluster, secret }: JoinRequest,
  settings: Record<string, unknown>,
): Promise<Record<string, unknown>> {
  const { 'agent-token': agentToken, ...others } = settings;
  if (typeof agentToken !== 'string' || !cluster.serverToken) return settings;
  return passwordOf(agentToken) === passwordOf(await secret(cluster.serverToken)) ? others : settings;
}

/**
 * A host that has been a node before still has its old version, so the script installs the right one. If the installer
 * cannot be reached, the host may still join with another patch release of the same minor version.
 */
function ensureVersion(program: string, version: string, hasUnit: string, install: string): string[] {
  const minor = /^v\d+\.\d+\./.exec(version)?.[0] ?? version;
  return [
    defineInstalled(program),
    `if ! ${hasUnit}; then ${install}`,
    `elif [ -n "$(installed)" ] && [ "$(installed)" != ${quote(version)} ]; then ${install} || true`,
    'fi',
    `case $(installed) in '' | ${quote(minor)}*) ;; *) echo "error: the host has ${program} $(installed), and could not install" ${quote(version)}; exit 1 ;; esac`,
  ];
}
