// Checks a machine's spec against the Cluster that it is to join. `at` is the path of the spec in its document.
import type { ClusterSpec } from '../cluster/schema';
import type { FieldError } from '../problem';
import { ownFieldErrors } from './join-settings';
import { isServer } from './roles';
import type { MachineSpec } from './schema';

/** Why the cluster cannot take a machine in these roles, if it cannot. Only a host that has to join needs its keys. */
export function roleErrors(
  cluster: ClusterSpec,
  { roles = [], cluster: name }: Pick<MachineSpec, 'roles' | 'cluster'>,
  at: string,
  joins = true,
): FieldError[] {
  const refuse = (message: string): FieldError[] => [{ field: `${at}.roles`, message }];
  if (!isServer(roles)) return [];
  const hasKeys = !joins || cluster.version;
  if (cluster.distribution !== 'kubeadm') {
    return cluster.serverToken || hasKeys
      ? []
      : refuse(`these roles need spec.serverToken on the cluster ${name}`);
  }
  if (!roles.includes('control-plane')) {
    return refuse('kubeadm has no etcd role of its own: a member runs on each control-plane node');
  }
  return (cluster.certificates && cluster.etcd) || hasKeys
    ? []
    : refuse(`control-plane needs spec.certificates and spec.etcd on the cluster ${name}`);
}

/** The fields of `node.joinConfig` that would undo what Tenure sets for this distribution. */
export function joinConfigErrors(
  { distribution }: ClusterSpec,
  { node, roles }: Pick<MachineSpec, 'node' | 'roles'>,
  at: string,
): FieldError[] {
  return ownFieldErrors(distribution, node?.joinConfig, isServer(roles)).map(({ field, message }) => ({
    field: `${at}.node.joinConfig.${field}`,
    message,
  }));
}
