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
  distribution: oneOf(...DISTRIBUTIONS),
  kubeconfig: secretReference,
  joinAddress: joinAddress
    .optional()
    .describe("Where new nodes reach the cluster, if not at the kubeconfig's server."),
  ca: secretReference.optional().describe("The CA that new nodes expect, if not the kubeconfig's."),
  serverToken: secretReference
    .optional()
    .describe('RKE2 and k3s: needed for the roles control-plane and etcd.'),
  serverConfig: joinConfig
    .optional()
    .describe('RKE2 and k3s: fields of config.yaml for every new server, such as cni and cluster-cidr.'),
  cloudProvider: oneOf('external')
    .optional()
    .describe("The cluster runs its platform's cloud controller, which is to initialize new Nodes."),
  certificates: mapping({
    caKey: secretReference,
    frontProxyCa: secretReference,
    frontProxyCaKey: secretReference,
    etcdCaKey: secretReference,
    serviceAccountKey: secretReference,
  })
    .optional()
    .describe('kubeadm: what a new control-plane node needs beyond the two CA certificates.'),
  etcd: mapping({
    ca: secretReference,
    cert: secretReference,
    key: secretReference,
    endpoints: z
      .array(z.url({ protocol: /^https$/, error: 'must be a URL such as https://192.0.2.1:2379' }))
      .min(1)
      .max(16)
      .optional()
      .describe('By default, port 2379 of each control-plane Node.'),
  })
    .optional()
    .describe("kubeadm: how Tenure reaches etcd's own API."),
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
