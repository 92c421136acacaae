import type {
  KubeObject,
  Lease,
  Node,
  Pod,
  Secret,
  VolumeAttachment,
} from '../../../../../kubernetes/objects';

// eslint-disable-next-line @typescript-eslint/no-explicit-any
export type Json = any;

interface TypedObjects {
  nodes: Node;
  pods: Pod;
  secrets: Secret;
  leases: Lease;
  volumeattachments: VolumeAttachment;
}

export type ObjectOf<Name extends string> = Name extends keyof TypedObjects
  ? TypedObjects[Name]
  : KubeObject & Record<string, Json>;

export interface Resource {
  /** The plural in lower case, as in a path. */
  name: string;
  kind: string;
  apiVersion: string;
  namespaced: boolean;
  /** Its status is written apart from the rest. */
  hasStatus?: boolean;
  /** It counts the changes of its spec. */
  hasGeneration?: boolean;
}

const NAMESPACED = { namespaced: true };
const GLOBAL = { namespaced: false };
const WORKLOAD = { namespaced: true, hasStatus: true, hasGeneration: true };

const KINDS: Record<string, Record<string, Omit<Resource, 'name' | 'kind' | 'apiVersion'>>> = {
  v1: {
    Namespace: GLOBAL,
    Node: { ...GLOBAL, hasStatus: true },
    PersistentVolume: { ...GLOBAL, hasStatus: true },
    PersistentVolumeClaim: { ...NAMESPACED, hasStatus: true },
    Pod: { ...NAMESPACED, hasStatus: true },
    ConfigMap: NAMESPACED,
    Secret: NAMESPACED,
    Service: NAMESPACED,
    ServiceAccount: NAMESPACED,
  },
  'apps/v1': { DaemonSet: WORKLOAD, Deployment: WORKLOAD, ReplicaSet: WORKLOAD, StatefulSet: WORKLOAD },
  'batch/v1': { Job: WORKLOAD },
  'certificates.k8s.io/v1': { CertificateSigningRequest: { ...GLOBAL, hasStatus: true } },
  'policy/v1': { PodDisruptionBudget: WORKLOAD },
  'coordination.k8s.io/v1': { Lease: NAMESPACED },
  'storage.k8s.io/v1': { CSINode: GLOBAL, VolumeAttachment: { ...GLOBAL, hasStatus: true } },
  'rbac.authorization.k8s.io/v1': {
    ClusterRole: GLOBAL,
    ClusterRoleBinding: GLOBAL,
    Role: NAMESPACED,
    RoleBinding: NAMESPACED,
  },
  'admissionregistration.k8s.io/v1': {
    ValidatingAdmissionPolicy: GLOBAL,
    ValidatingAdmissionPolicyBinding: GLOBAL,
  },
};

export const pluralOf = (kind: string) => `${kind.toLowerCase().replace(/y$/, 'ie')}s`;

export const BUILT_IN: Resource[] = Object.entries(KINDS).flatMap(([apiVersion, kinds]) =>
  Object.entries(kinds).map(([kind, traits]) => ({ name: pluralOf(kind), kind, apiVersion, ...traits })),
);

/** The key of an object in the store, which `keyOf` also gives. */
export const keyFor = (namespace: string | undefined, name: string) =>
  namespace ? `${namespace}/${name}` : name;

/** Kubernetes keeps its times in whole seconds. */
export const timestamp = (ms: number) => `${new Date(ms).toISOString().slice(0, 19)}Z`;

export const isPodReady = ({ status }: Pod) =>
  status?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True') ?? false;
