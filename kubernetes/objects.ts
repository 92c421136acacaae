// The parts of Kubernetes' objects that Tenure reads.

export interface KubeObject {
  metadata: {
    name: string;
    namespace?: string;
    uid: string;
    resourceVersion: string;
    creationTimestamp: string;
    deletionTimestamp?: string;
    finalizers?: string[];
    labels?: Record<string, string>;
    annotations?: Record<string, string>;
    ownerReferences?: { kind: string; name: string; uid: string; controller?: boolean }[];
  };
}

export interface Condition {
  type: string;
  status: string;
  reason?: string;
  message?: string;
  lastTransitionTime?: string | null;
}

export interface Taint {
  key: string;
  value?: string;
  effect: string;
}

export interface Node extends KubeObject {
  spec?: {
    providerID?: string;
    unschedulable?: boolean;
    taints?: Taint[];
  };
  status?: {
    conditions?: Condition[];
    addresses?: { type: string; address: string }[];
    nodeInfo?: { systemUUID?: string; kubeletVersion?: string; bootID?: string };
    volumesAttached?: { name: string }[];
  };
}

export interface Pod extends KubeObject {
  spec: {
    nodeName?: string;
    tolerations?: (Partial<Taint> & { operator?: string; tolerationSeconds?: number })[];
    volumes?: { name: string; persistentVolumeClaim?: { claimName: string }; ephemeral?: object }[];
  };
  status?: { phase?: string; conditions?: Condition[] };
}

export interface VolumeAttachment extends KubeObject {
  spec: { nodeName: string; source: { persistentVolumeName?: string } };
}

export interface Secret extends KubeObject {
  data?: Record<string, string>;
}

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
