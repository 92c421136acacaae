import { z } from 'zod';
import { joinConfig, ownClusterFieldErrors } from '../machine/join-settings';
import { DISTRIBUTIONS } from '../machine/roles';
import { mapping, oneOf, secretReference } from '../manifests/fields';
import { envelope, lastChange, metadata, protectedField } from '../manifests/metadata';
import { preview } from '../manifests/preview';
import type { FieldError } from '../problem';
import { count } from '../text';
import { windows, windowWait } from '../windows';
import { drainRules } from './drain-rules';
import { defaultNetwork, managedErrors, managedFields, managedStatus, versionErrors } from './managed/schema';
import type { Takeover } from './managed/takeover';

const joinAddress = z
  .string()
  .regex(
    /^(https:\/\/)?([\w.-]+|\[[0-9a-f:]+\])(:\d{1,5})?\/?$/i,
    'must be host:port, such as api.example.com:6443',
  );

const clusterFields = mapping({
  distribution: oneOf(...DISTRIBUTIONS).describe('It never changes.'),
  kubeconfig: secretReference
    .optional()
    .describe('The kubeconfig of a cluster that exists. Leave it out to have Tenure found the cluster.'),
  ...managedFields,
  protected: protectedField,
  windows: windows.describe(
    'Maintenance windows for its upgrades and for all its pools. A pool that has its own needs one of each to be open.',
  ),
  drain: drainRules
    .optional()
    .describe(
      'Rules that order pods in a drain, skip them, or wait for them. The first that matches a pod counts.',
    ),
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
  servingCertificates: oneOf('approve', 'ignore')
    .optional()
    .describe(
      "Whether new kubelets ask for serving certificates, and Tenure approves its machines' requests. The default is approve for a cluster that Tenure manages, and ignore for any other.",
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

type Fields = z.output<typeof clusterFields>;

const ONLY_KUBEADM = ['certificates', 'etcd', 'clusterConfig'] as const;
const ONLY_RANCHER = ['serverToken', 'serverConfig'] as const;
const ONLY_MANAGED = Object.keys(managedFields) as (keyof typeof managedFields)[];
const ONLY_FOUNDED = ['endpoint', 'network', 'kubeVip'] as const;
const NEVER_MANAGED = ['joinAddress', 'ca', 'serverToken', 'certificates', 'etcd'] as const;

function specErrors(spec: Fields): FieldError[] {
  const { distribution, kubeconfig, endpoint, version } = spec;
  const refuse = (fields: readonly (keyof Fields)[], message: string): FieldError[] =>
    fields.filter((field) => spec[field] !== undefined).map((field) => ({ field, message }));
  const errors = [
    ...refuse(distribution === 'kubeadm' ? ONLY_RANCHER : ONLY_KUBEADM, `is not used with ${distribution}`),
    ...ownClusterFieldErrors(spec),
  ];
  if (kubeconfig) {
    return [
      ...errors,
      ...refuse(ONLY_FOUNDED, 'is only for a cluster that Tenure founds, which has no kubeconfig'),
      ...(version
        ? versionErrors(distribution, version)
        : refuse(
            ONLY_MANAGED.filter((field) => !ONLY_FOUNDED.some((each) => each === field)),
            'is only for a cluster that Tenure founds or takes over, which has a version',
          )),
    ];
  }
  if (endpoint) {
    const unused = refuse(
      NEVER_MANAGED,
      'is not used for a cluster that Tenure founds, because Tenure makes its keys',
    );
    return [...errors, ...unused, ...managedErrors({ ...spec, endpoint })];
  }
  return [
    ...errors,
    version
      ? { field: 'endpoint', message: 'is required for a cluster that Tenure founds' }
      : {
          field: 'kubeconfig',
          message: 'is required, unless you give a version and an endpoint to have Tenure found the cluster',
        },
  ];
}

const clusterSpec = clusterFields
  .superRefine((spec, context) => {
    for (const { field, message } of specErrors(spec)) {
      context.addIssue({ code: 'custom', path: [field], message });
    }
  })
  .overwrite((spec) => (spec.endpoint ? { ...spec, network: spec.network ?? defaultNetwork() } : spec));
export type ClusterSpec = z.output<typeof clusterSpec> & {
  /** Only `accessOf` sets it, for a cluster that Tenure has taken over. */
  takeover?: Pick<Takeover, 'id'> & Partial<Pick<Takeover, 'config'>>;
};

export const clusterManifest = mapping({ ...envelope, kind: oneOf('Cluster'), spec: clusterSpec });
export type ClusterManifest = z.input<typeof clusterManifest>;

const clusterStatus = z.object({
  phase: z.enum(['Running', 'Deleting']),
  state: z.enum(['Ready', 'Unreachable', 'Unknown']).describe('Whether its Nodes can be read.'),
  message: z.string(),
  waitingFor: z.string().describe('What its founding, its upgrade or its delete is waiting for.'),
  machines: z.int(),
  controlPlaneOwner: z
    .enum(['tenure', 'others'])
    .optional()
    .describe("Whether all of its control plane was Tenure's machines when that could last be read."),
  window: windowWait.optional(),
  lastChange: lastChange.optional(),
  preview: preview.optional(),
  ...managedStatus,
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

/** These fields are passed on to other programs, so a key named `secret` in them means nothing to Tenure. */
const PASSED_ON = ['serverConfig', 'clusterConfig', 'kubeVip'];

/** Every secret that a cluster names, by the path of its field. */
export function secretsOf(value: object, path = 'spec'): [field: string, reference: { secret: string }][] {
  if ('secret' in value) return [[path, value as { secret: string }]];
  return Object.entries(value as Record<string, unknown>).flatMap(([key, inner]) =>
    typeof inner === 'object' && inner && !PASSED_ON.includes(key)
      ? secretsOf(inner, Array.isArray(value) ? `${path}[${key}]` : `${path}.${key}`)
      : [],
  );
}

/**
 * A machine keeps a copy of its Cluster, and reaches the cluster with that copy's secrets until it is Deleted. Says why
 * the spec cannot change, if it would drop a name that one of these copies has.
 */
export function renamedSecretConflict(
  before: ClusterSpec,
  after: ClusterSpec,
  copies: ClusterSpec[],
): string | undefined {
  const namesIn = ({ kubeconfig, etcd, serverToken, ca }: ClusterSpec): Map<string, string> =>
    new Map(
      secretsOf({ kubeconfig, etcd, serverToken, ca: serverToken && ca }).map(([field, { secret }]) => [
        field,
        secret,
      ]),
    );
  for (const [field, secret] of namesIn(before)) {
    const users = copies.filter((copy) => namesIn(copy).get(field) === secret);
    if (users.length > 0 && namesIn(after).get(field) !== secret) {
      return `${field} cannot change, because the teardown of ${count(users.length, 'machine')} needs the secret ${secret}. Put the new content into ${secret} instead.`;
    }
  }
  return undefined;
}
