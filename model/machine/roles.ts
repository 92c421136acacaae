export const ROLES = ['worker', 'control-plane', 'etcd'] as const;
export type Role = (typeof ROLES)[number];

export const DISTRIBUTIONS = ['kubeadm', 'rke2', 'k3s'] as const;
export type DistributionName = (typeof DISTRIBUTIONS)[number];

/** The label by which a Node says which machine it is. */
export const UID_LABEL = 'tenure/uid';

/** It overrides the label. RKE2 and k3s set the label that a host joined with again whenever they start. */
export const UID_ANNOTATION = 'tenure/machine-uid';

export function isServer(roles: readonly Role[] = []): boolean {
  return roles.includes('control-plane') || roles.includes('etcd');
}

/** kubeadm puts an etcd member on every control-plane node. */
export function runsEtcd(
  { distribution }: { distribution: DistributionName },
  roles: readonly Role[] = [],
): boolean {
  return distribution === 'kubeadm' ? isServer(roles) : roles.includes('etcd');
}

/** RKE2 and k3s show their members on their Nodes. With kubeadm, Tenure needs a key for etcd itself. */
export function canAskEtcd({
  distribution,
  etcd,
}: {
  distribution: DistributionName;
  etcd?: object;
}): boolean {
  return distribution !== 'kubeadm' || etcd !== undefined;
}

/** In RKE2 and k3s, only agents can join with a bootstrap token. Servers need the server token. */
export function usesJoinToken(
  { distribution }: { distribution: DistributionName },
  roles: readonly Role[] = [],
): boolean {
  return distribution === 'kubeadm' || !isServer(roles);
}
