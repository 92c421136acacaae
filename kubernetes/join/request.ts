import { X509Certificate } from 'node:crypto';
import { parse, stringify } from 'yaml';
import { approvesServingCertificates } from '../../model/cluster/managed/state';
import type { ClusterSpec } from '../../model/cluster/schema';
import type { FoundingSettings } from '../../model/cluster/snapshots/schema';
import { isServer, type Role, UID_LABEL } from '../../model/machine/roles';
import type { MachineSpec } from '../../model/machine/schema';
import { isMapping } from '../../model/manifests/difference';

/** What a host has to do to join, in a form that cloud-init and SSH can both deliver. It holds secrets. */
export interface Join {
  /** Only root can read these files. */
  files: { path: string; content: string }[];
  /** Shell commands, run as root after the files are written. */
  script: string;
}

export interface JoinRequest {
  name: string;
  uid: string;
  roles: Role[];
  node: MachineSpec['node'];
  cluster: ClusterSpec;
  /** Where the host reaches the cluster, as `host:port`. */
  address: string;
  ca: string;
  /** The version to run, such as `v1.34.3+rke2r1`. Unless the cluster is managed, it is the API server's. */
  version: string;
  /** The machine's own join token, where it has one. */
  token?: string;
  /** For an RKE2 or k3s server: the settings that the cluster's servers have alike. */
  inherited?: Record<string, unknown>;
  /** For kubeadm: the KubeletConfiguration that the cluster gives its hosts, as YAML. */
  kubeletConfig?: string;
  /** Set if the host founds the cluster again, from a snapshot. */
  restores?: { revision: number; settings?: FoundingSettings };
  secret: (reference: { secret: string }) => Promise<string>;
}

/** Where the keys of a cluster that Tenure has not founded come from. */
export type KeySource = Pick<JoinRequest, 'cluster' | 'ca' | 'secret'>;

export type Taint = NonNullable<NonNullable<MachineSpec['node']>['taints']>[number];

/**
 * Returns the labels that a kubelet registers with. Most labels under Kubernetes' own domains are left out, because a
 * kubelet refuses to start with them.
 */
export function kubeletLabels({ uid, node }: JoinRequest): string[] {
  return Object.entries({ ...node?.labels, [UID_LABEL]: uid })
    .filter(([key]) => !/(^|\.)(kubernetes|k8s)\.io\//.test(key))
    .map(([key, value]) => `${key}=${value}`);
}

/** Whether Tenure has the kubelet ask for one. It leaves alone a kubelet whose settings say where its certificate is from. */
export function asksForServingCertificate({
  node,
  cluster,
  restores,
  kubeletConfig = restores?.settings?.kubelet,
}: JoinRequest): boolean {
  const given = node?.kubeletArgs ?? {};
  return (
    approvesServingCertificates(cluster) &&
    !('rotate-server-certificates' in given || 'tls-cert-file' in given) &&
    !(parse(kubeletConfig ?? '') as { tlsCertFile?: string } | null)?.tlsCertFile
  );
}

/** The kubelet's arguments beyond its labels. RKE2 and k3s tell it of a cloud controller, and give it a serving certificate, themselves. */
export function kubeletArguments(request: JoinRequest): [name: string, value: string][] {
  const { node, cluster } = request;
  const own = cluster.distribution === 'kubeadm' && {
    ...(cluster.cloudProvider && { 'cloud-provider': 'external' }),
    // The same setting in the cluster's KubeletConfiguration would also reach the hosts that are not Tenure's.
    ...(asksForServingCertificate(request) && { 'rotate-server-certificates': true }),
  };
  return Object.entries({ ...own, ...node?.kubeletArgs }).map(([name, value]) => [name, String(value)]);
}

/** Merges Tenure's settings recursively over the machine's own `joinConfig`. */
export function overlaid(given: unknown, own: unknown): unknown {
  if (!isMapping(given) || !isMapping(own)) return own ?? given;
  const keys = new Set([...Object.keys(own), ...Object.keys(given)]);
  return Object.fromEntries([...keys].map((key) => [key, overlaid(given[key], own[key])]));
}

/**
 * Returns the machine's own taints. A server without the role `worker` also gets the taint that keeps workloads off it.
 */
export function taintsOf({ roles, node }: Pick<JoinRequest, 'roles' | 'node'>): Taint[] {
  const own = [...(node?.taints ?? []), ...(node?.startupTaints ?? [])];
  if (!isServer(roles) || roles.includes('worker')) return own;
  const reserved: Taint = roles.includes('control-plane')
    ? { key: 'node-role.kubernetes.io/control-plane', effect: 'NoSchedule' }
    : { key: 'node-role.kubernetes.io/etcd', effect: 'NoExecute' };
  return [reserved, ...own.filter(({ key, effect }) => key !== reserved.key || effect !== reserved.effect)];
}

/** Kubernetes and cloud-init read YAML 1.1, in which a bare `no` or `1e3` is not text. */
export function toYaml(value: unknown): string {
  return stringify(value, {
    version: '1.1',
    defaultStringType: 'QUOTE_DOUBLE',
    defaultKeyType: 'PLAIN',
    lineWidth: 0,
  });
}

export function certificatesIn(pem: string): X509Certificate[] {
  return (pem.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? []).map(
    (each) => new X509Certificate(each),
  );
}
