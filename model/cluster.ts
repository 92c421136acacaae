import { z } from 'zod';
import { mapping, oneOf, secretReference } from './fields';
import { joinConfig, ownFieldErrors } from './join-settings';
import { envelope, lastChange, metadata } from './metadata';
import { DISTRIBUTIONS } from './roles';

const joinAddress = z
  .string()
  .regex(
    /^(https:\/\/)?([\w.-]+|\[[0-9a-f:]+\])(:\d{1,5})?\/?$/i,
    'must be host:port, such as api.example.com:6443',
  );

const clusterFields = mapping({
  distribution: oneOf(...DISTRIBUTIONS).describe('It never changes.'),
  kubeconfig: secretReference.describe('The kubeconfig with which Tenure reaches the cluster.'),
  joinAddress: joinAddress
    .optional()
    .describe(
      "The host:port at which new nodes reach the cluster. The default is the kubeconfig's server, and for RKE2 its host with port 9345.",
    ),
  ca: secretReference
    .optional()
    .describe(
      "The CA that new nodes expect. The default is the kubeconfig's. For RKE2 and k3s, it must be server-ca.crt, byte for byte.",
    ),
  serverToken: secretReference
    .optional()
    .describe('For RKE2 and k3s: the content of server/token. The roles control-plane and etcd need it.'),
  serverConfig: joinConfig
    .optional()
    .describe(
      'For RKE2 and k3s: fields of config.yaml for every new server. They override those that it takes from the cluster.',
    ),
  cloudProvider: oneOf('external')
    .optional()
    .describe(
      "Set it if the cluster runs its platform's cloud controller. The kubelet is told so, and its Node gets its providerID as soon as it registers.",
    ),
  certificates: mapping({
    caKey: secretReference.describe('The file ca.key.'),
    frontProxyCa: secretReference.describe('The file front-proxy-ca.crt.'),
    frontProxyCaKey: secretReference.describe('The file front-proxy-ca.key.'),
    etcdCaKey: secretReference.describe('The file etcd/ca.key.'),
    serviceAccountKey: secretReference.describe('The file sa.key.'),
  })
    .optional()
    .describe('For kubeadm: the files from /etc/kubernetes/pki that the role control-plane needs.'),
  etcd: mapping({
    ca: secretReference.describe('The file etcd/ca.crt.'),
    cert: secretReference.describe('A client certificate for etcd.'),
    key: secretReference.describe("That certificate's key."),
    endpoints: z
      .array(z.url({ protocol: /^https$/, error: 'must be a URL such as https://192.0.2.1:2379' }))
      .min(1)
      .max(16)
      .optional()
      .describe(
        'The default is port 2379 of each control-plane Node. The Temporal workers must be able to reach every member.',
      ),
  })
    .optional()
    .describe("For kubeadm: how Tenure reaches etcd's own API. The role control-plane needs it."),
});

const clusterSpec = clusterFields.superRefine((spec, context) => {
  const foreign =
    spec.distribution === 'kubeadm'
      ? (['serverToken', 'serverConfig'] as const)
      : (['certificates', 'etcd'] as const);
  for (const field of foreign.filter((each) => spec[each])) {
    context.addIssue({ code: 'custom', path: [field], message: `is not used with ${spec.distribution}` });
  }
  for (const { field, message } of ownFieldErrors(spec.distribution, spec.serverConfig, true)) {
    context.addIssue({ code: 'custom', path: ['serverConfig', field], message });
  }
});
export type ClusterSpec = z.output<typeof clusterSpec>;

export const clusterManifest = mapping({ ...envelope, kind: oneOf('Cluster'), spec: clusterSpec });
export type ClusterManifest = z.input<typeof clusterManifest>;

const clusterStatus = z.object({
  phase: z.enum(['Running', 'Deleting']),
  state: z.enum(['Ready', 'Unreachable', 'Unknown']).describe('Whether its Nodes can be read.'),
  message: z.string(),
  waitingFor: z.string().describe('The machines and pools that its delete waits for.'),
  machines: z.int(),
  lastChange: lastChange.optional(),
});
export type ClusterStatus = z.output<typeof clusterStatus>;

export const cluster = z.object({
  apiVersion: z.literal('tenure/v1'),
  kind: z.literal('Cluster'),
  metadata,
  spec: clusterSpec,
  status: clusterStatus,
});
export type Cluster = z.output<typeof cluster>;

/** Every secret that a cluster names, by the path of its field. */
export function secretsOf(value: object, path = 'spec'): [field: string, reference: { secret: string }][] {
  if ('secret' in value) return [[path, value as { secret: string }]];
  return Object.entries(value as Record<string, unknown>).flatMap(([key, inner]) =>
    typeof inner === 'object' && inner && key !== 'serverConfig' ? secretsOf(inner, `${path}.${key}`) : [],
  );
}
