import { isManaged } from '../../model/cluster/managed/state';
import type { ClusterSpec } from '../../model/cluster/schema';
import { isServer, type Role } from '../../model/machine/roles';
import type { KubeApi } from '../api';
import type { Node } from '../objects';

/**
 * These settings must be the same on all servers of an RKE2 or k3s cluster. A server that differs is refused, or
 * installs and removes components such as the network plug-in according to its own defaults.
 */
const LISTS = ['cni', 'disable', 'cluster-cidr', 'service-cidr', 'cluster-dns', 'ingress-controller'];
const VALUES = [
  'cluster-domain',
  'egress-selector-mode',
  'flannel-backend',
  'secrets-encryption-provider',
  'service-node-port-range',
  'system-default-registry',
];
const SWITCHES = [
  ...['disable-cloud-controller', 'disable-helm-controller', 'disable-kube-proxy', 'disable-network-policy'],
  ...[
    'embedded-registry',
    'enable-servicelb',
    'flannel-external-ip',
    'flannel-ipv6-masq',
    'secrets-encryption',
    'supervisor-metrics',
  ],
];

const labelFor = (setting: string): string => `server-config.tenure/${setting}`;

/** A managed cluster has no settings but those of its manifests, and those that Tenure has read when it took it over. */
export const inheritsSettings = (cluster: ClusterSpec, roles: Role[] | undefined): boolean =>
  isServer(roles) && !isManaged(cluster);

/** A server's Node gets a label for each of those settings that it has from the Cluster's `serverConfig`. */
export function serverConfigLabels(cluster: ClusterSpec, roles: Role[] | undefined): Record<string, string> {
  const given = Object.keys((inheritsSettings(cluster, roles) && cluster.serverConfig) || {});
  const shared = [...LISTS, ...VALUES, ...SWITCHES].filter((setting) => given.includes(setting));
  return Object.fromEntries(shared.map((setting) => [labelFor(setting), 'true']));
}

/**
 * Reads those settings from the cluster's oldest server. Each server records its arguments in an annotation on its
 * Node. What it had from `serverConfig` is left out, or a setting could never be removed from there.
 */
export async function inheritedSettings(
  api: KubeApi,
  distribution: string,
): Promise<Record<string, unknown>> {
  const { items } = await api.list<Node>('/api/v1/nodes', {
    query: { labelSelector: 'node-role.kubernetes.io/control-plane' },
  });
  const annotation = `${distribution}.io/node-args`;
  const oldest = items
    .sort((one, other) => one.metadata.creationTimestamp.localeCompare(other.metadata.creationTimestamp))
    .find(({ metadata }) => metadata.annotations?.[annotation])?.metadata;
  if (!oldest) return {};
  const settings = settingsIn(JSON.parse(oldest.annotations![annotation]!) as string[]);
  return Object.fromEntries(
    Object.entries(settings).filter(([setting]) => !oldest.labels?.[labelFor(setting)]),
  );
}

/** Takes arguments such as `["server", "--cni", "cilium", "--embedded-registry"]`. */
export function settingsIn(args: string[]): Record<string, unknown> {
  const settings: Record<string, unknown> = {};
  for (const [index, arg] of args.entries()) {
    const name = arg.startsWith('--') ? arg.slice(2) : '';
    const next = args[index + 1];
    const value = next === undefined || next.startsWith('-') ? undefined : next;
    if (SWITCHES.includes(name)) settings[name] = value !== 'false';
    else if (value && VALUES.includes(name)) settings[name] = value;
    else if (value && LISTS.includes(name)) {
      settings[name] = [...((settings[name] as string[] | undefined) ?? []), value];
    }
  }
  return settings;
}
