// The parts of kubeadm's configuration that a join, a founding and an upgrade share.
import { parse } from 'yaml';
import { isManaged } from '../../model/cluster/managed/state';
import { minorOf } from '../../model/cluster/managed/version';
import type { ClusterSpec } from '../../model/cluster/schema';
import { isServer } from '../../model/machine/roles';
import { isMapping } from '../../model/manifests/difference';
import type { KubeApi } from '../api';
import { type JoinRequest, kubeletArguments, kubeletLabels, overlaid, taintsOf } from '../join/request';
import { hostAndPort } from '../managed/keys';

/** On a control-plane Node of a managed cluster: the tag of CoreDNS that its own kubeadm would install. */
export const DNS_VERSION_LABEL = 'tenure/coredns';
/** The host's script replaces this with the label's value. */
export const DNS_VERSION_PLACEHOLDER = `${DNS_VERSION_LABEL}=unknown`;

/** v1beta4 came with Kubernetes 1.31, and writes arguments as a list. */
const hasV1beta4 = (version: string): boolean => minorOf(version) >= 31;

export const apiVersionFor = (version: string): string =>
  `kubeadm.k8s.io/${hasV1beta4(version) ? 'v1beta4' : 'v1beta3'}`;

export function nodeRegistration(request: JoinRequest): object {
  const { name, cluster, roles, version } = request;
  const labels = [
    ...kubeletLabels(request),
    ...(isManaged(cluster) && isServer(roles) ? [DNS_VERSION_PLACEHOLDER] : []),
  ];
  const args = [['node-labels', labels.join(',')] as const, ...kubeletArguments(request)];
  return {
    name,
    taints: taintsOf(request),
    kubeletExtraArgs: hasV1beta4(version)
      ? args.map(([name, value]) => ({ name, value }))
      : Object.fromEntries(args),
  };
}

/**
 * A joining control-plane host's kubelet must use its own API server, because it may not be newer than the one that it
 * talks to, and in an upgrade the endpoint also leads to older ones. kubeadm does that by default from 1.33 on.
 */
function defaultsFor(version: string): object {
  return minorOf(version) < 33 ? { featureGates: { ControlPlaneKubeletLocalMode: true } } : {};
}

export const KUBEADM_CONFIG = '/api/v1/namespaces/kube-system/configmaps/kubeadm-config';

/** The ClusterConfiguration that the cluster has now. */
export async function readClusterConfiguration(api: KubeApi): Promise<Record<string, unknown> | undefined> {
  const text = (await api.find<{ data?: Record<string, string> }>(KUBEADM_CONFIG))?.data
    ?.ClusterConfiguration;
  return text ? (parse(text) as Record<string, unknown>) : undefined;
}

/** The KubeletConfiguration that a host gets when it joins, as YAML. */
export async function readKubeletConfiguration(api: KubeApi): Promise<string | undefined> {
  const path = '/api/v1/namespaces/kube-system/configmaps/kubelet-config';
  return (await api.find<{ data?: Record<string, string> }>(path))?.data?.kubelet;
}

const isNamedList = (value: unknown): value is { name: unknown }[] =>
  Array.isArray(value) && value.every((each) => isMapping(each) && 'name' in each);

/**
 * Lays `clusterConfig` over the settings of a cluster that Tenure has taken over. Flags, volumes and variables are merged
 * by name, or one more flag would take away all that the cluster has.
 */
export function withClusterConfig(own: unknown, given: unknown): unknown {
  if (isNamedList(own) && isNamedList(given)) {
    return [...own.filter(({ name }) => !given.some((each) => each.name === name)), ...given];
  }
  if (!isMapping(own) || !isMapping(given)) return given ?? own;
  const keys = new Set([...Object.keys(given), ...Object.keys(own)]);
  return Object.fromEntries([...keys].map((key) => [key, withClusterConfig(own[key], given[key])]));
}

/** The ClusterConfiguration of a managed cluster at this version. */
export function clusterConfiguration(
  { clusterConfig, endpoint, network, takeover }: ClusterSpec,
  version: string,
): object {
  return overlaid(withClusterConfig(takeover?.config ?? defaultsFor(version), clusterConfig), {
    apiVersion: apiVersionFor(version),
    kind: 'ClusterConfiguration',
    kubernetesVersion: version,
    controlPlaneEndpoint: hostAndPort(endpoint!),
    networking: { podSubnet: network!.pods, serviceSubnet: network!.services },
  }) as object;
}
