// What `kubeadm upgrade apply` changes in the cluster itself. Tenure does that where it replaces the hosts.
import { compareVersions, isVersion } from '../../model/cluster/managed/version';
import type { ClusterSpec } from '../../model/cluster/schema';
import type { KubeApi } from '../api';
import { overlaid, toYaml } from '../join/request';
import type { Node, Workload } from '../objects';
import {
  clusterConfiguration,
  DNS_VERSION_LABEL,
  KUBEADM_CONFIG,
  readClusterConfiguration,
  withClusterConfig,
} from './config';

interface ComponentSettings {
  dns?: { disabled?: boolean; imageTag?: string };
  proxy?: { disabled?: boolean };
}

const settingsOf = ({ takeover, clusterConfig }: ClusterSpec): ComponentSettings =>
  overlaid(takeover?.config, clusterConfig) ?? {};

/** The paths of the workloads that kubeadm installs, by the name of their container. */
export function componentsOf(spec: ClusterSpec): { coredns?: string; 'kube-proxy'?: string } {
  const { dns, proxy } = settingsOf(spec);
  return {
    ...(!dns?.disabled && { coredns: '/apis/apps/v1/namespaces/kube-system/deployments/coredns' }),
    ...(!proxy?.disabled && { 'kube-proxy': '/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy' }),
  };
}

/**
 * A joining control-plane host takes its components' versions and settings from this ConfigMap. A cluster that
 * Tenure has taken over keeps whatever it has there, apart from the version and what `clusterConfig` sets.
 */
export async function configure(api: KubeApi, spec: ClusterSpec, version: string): Promise<void> {
  const own = spec.takeover && (await readClusterConfiguration(api));
  const config = own
    ? overlaid(withClusterConfig(own, spec.clusterConfig), { kubernetesVersion: version })
    : clusterConfiguration(spec, version);
  await api.apply(KUBEADM_CONFIG, {
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { name: 'kubeadm-config' },
    data: { ClusterConfiguration: toYaml(config) },
  });
}

export async function upgradeComponents(api: KubeApi, spec: ClusterSpec, version: string): Promise<void> {
  const { dns } = settingsOf(spec);
  const tags = { 'kube-proxy': version, coredns: dns?.imageTag ?? (await dnsTagFor(api, version)) };
  for (const [name, path] of Object.entries(componentsOf(spec))) {
    const tag = tags[name as keyof typeof tags];
    if (tag) await raiseImageTag(api, path, name, tag);
  }
}

async function dnsTagFor(api: KubeApi, version: string): Promise<string | undefined> {
  const { items } = await api.list<Node>('/api/v1/nodes', { query: { labelSelector: DNS_VERSION_LABEL } });
  const node = items.find(({ status }) => isVersion(status?.nodeInfo?.kubeletVersion ?? '', version));
  return node?.metadata.labels![DNS_VERSION_LABEL];
}

/** It leaves a workload alone that someone has removed, pinned to a digest, or already given a newer tag. */
async function raiseImageTag(api: KubeApi, path: string, container: string, tag: string): Promise<void> {
  const workload = await api.find<Workload>(path);
  const image = workload?.spec.template.spec?.containers.find(({ name }) => name === container)?.image ?? '';
  const [, repository, current = ''] = /^([^@]+):([^:/@]+)$/.exec(image) ?? [];
  if (!repository || compareVersions(current, tag) >= 0) return;
  await api.call('PATCH', path, {
    body: {
      spec: { template: { spec: { containers: [{ name: container, image: `${repository}:${tag}` }] } } },
    },
    headers: { 'content-type': 'application/strategic-merge-patch+json' },
  });
}
