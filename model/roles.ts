import type { ClusterSpec } from './cluster';
import type { MachineSpec } from './machine';
import type { FieldError } from './problem';

export const ROLES = ['worker', 'control-plane', 'etcd'] as const;
export type Role = (typeof ROLES)[number];

/** The label by which a Node says which machine it is. */
export const UID_LABEL = 'tenure/uid';

export function isServer(roles: readonly Role[] = []): boolean {
  return roles.includes('control-plane') || roles.includes('etcd');
}

/** kubeadm puts an etcd member on every control-plane node. */
export function runsEtcd({ distribution }: ClusterSpec, roles: readonly Role[] = []): boolean {
  return distribution === 'kubeadm' ? isServer(roles) : roles.includes('etcd');
}

/** RKE2 and k3s let only agents join with a token of their own. */
export function usesJoinToken({ distribution }: ClusterSpec, roles: readonly Role[] = []): boolean {
  return distribution === 'kubeadm' || !isServer(roles);
}

/** Why a cluster cannot take a machine in these roles, if it cannot. `at` is the spec's path in its document. */
export function roleErrors(
  cluster: ClusterSpec,
  { roles = [], cluster: name }: Pick<MachineSpec, 'roles' | 'cluster'>,
  at: string,
): FieldError[] {
  const refuse = (message: string): FieldError[] => [{ field: `${at}.roles`, message }];
  if (!isServer(roles)) return [];
  if (cluster.distribution !== 'kubeadm') {
    return cluster.serverToken ? [] : refuse(`these roles need spec.serverToken on the cluster ${name}`);
  }
  if (!roles.includes('control-plane')) {
    return refuse('kubeadm has no etcd role of its own: a member runs on each control-plane node');
  }
  return cluster.certificates && cluster.etcd
    ? []
    : refuse(`control-plane needs spec.certificates and spec.etcd on the cluster ${name}`);
}
