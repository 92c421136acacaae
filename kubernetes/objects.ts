import type * as apps from 'kubernetes-types/apps/v1';
import type * as certificates from 'kubernetes-types/certificates/v1';
import type * as coordination from 'kubernetes-types/coordination/v1';
import type * as core from 'kubernetes-types/core/v1';
import type { ObjectMeta } from 'kubernetes-types/meta/v1';
import type * as storage from 'kubernetes-types/storage/v1';

type With<Type, Field extends keyof Type> = Type & Required<Pick<Type, Field>>;

/** An object as the API server returns it. Kubernetes' own types also describe one that is yet to be created. */
export type KubeObject<Kind = object> = Omit<Kind, 'metadata'> & {
  metadata: With<ObjectMeta, 'name' | 'uid' | 'resourceVersion' | 'creationTimestamp'>;
};

export type Node = KubeObject<core.Node>;
export type Pod = KubeObject<With<core.Pod, 'spec'>>;
export type Secret = KubeObject<core.Secret>;
export type VolumeAttachment = KubeObject<storage.VolumeAttachment>;
export type Lease = KubeObject<With<coordination.Lease, 'spec'>>;
export type Workload = KubeObject<With<apps.Deployment | apps.DaemonSet, 'spec'>>;
export type CertificateRequest = KubeObject<certificates.CertificateSigningRequest>;
export type Condition = core.NodeCondition;
export type Taint = core.Taint;

export function keyOf({ metadata: { namespace, name } }: KubeObject): string {
  return namespace ? `${namespace}/${name}` : name;
}

export function conditionOf(node: Node, type: string): Condition | undefined {
  return node.status?.conditions?.find((condition) => condition.type === type);
}

export const isReady = (node: Node): boolean => conditionOf(node, 'Ready')?.status === 'True';

/** Whether the node controller has stopped hearing from the Node's kubelet. */
export const isUnreachable = (node: Node): boolean => conditionOf(node, 'Ready')?.status === 'Unknown';

export const isServerNode = ({ metadata: { labels = {} } }: Node): boolean =>
  ['control-plane', 'etcd'].some((role) => `node-role.kubernetes.io/${role}` in labels);
