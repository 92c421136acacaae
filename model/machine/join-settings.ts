// What a Machine passes through to its kubelet and to its distribution's join.
import { z } from 'zod';
import { LIMITS } from '../limits';
import { isMapping } from '../manifests/difference';
import type { FieldError } from '../problem';

/**
 * Tenure sets these arguments itself, to identify the machine's Node. Each has the advice for a user who tries to set
 * it.
 */
const OWN_ARGUMENTS: Record<string, string> = {
  'node-labels': 'use node.labels',
  'register-with-taints': 'use node.taints',
  'hostname-override': "the Node takes the machine's name",
  kubeconfig: 'the join writes it',
  'bootstrap-kubeconfig': 'the join writes it',
};

const NOT_A_VALUE = 'must be text, a number, true or false';

export const kubeletArgs = z
  .record(
    z
      .string()
      .regex(
        /^[a-z][a-z0-9-]{0,62}$/,
        "must be a flag's name in lower case and without hyphens in front, such as max-pods",
      ),
    z
      .union([z.string(), z.number(), z.boolean()], { error: NOT_A_VALUE })
      // kubeadm writes all arguments into one line of a file, which systemd splits at spaces.
      .refine(
        (value) => !/[\s"'\\`$\p{Cc}]/u.test(String(value)),
        'must hold no space, quote, backslash or dollar sign',
      ),
  )
  .superRefine((given, context) => {
    for (const flag of Object.keys(given).filter((each) => Object.hasOwn(OWN_ARGUMENTS, each))) {
      context.addIssue({ code: 'custom', path: [flag], message: `is set by Tenure; ${OWN_ARGUMENTS[flag]}` });
    }
  })
  .refine(fitsLimit, `must be at most ${LIMITS.joinSettingsBytes / 1024} KiB`)
  .describe("The kubelet's flags, by name.");

export const joinConfig = z
  .record(z.string(), z.unknown())
  .refine(fitsLimit, `must be at most ${LIMITS.joinSettingsBytes / 1024} KiB`)
  .describe("Fields of kubeadm's JoinConfiguration, or of the config.yaml of RKE2 or k3s.");

function fitsLimit(given: object): boolean {
  return new TextEncoder().encode(JSON.stringify(given)).length <= LIMITS.joinSettingsBytes;
}

const OWN_KUBEADM_FIELDS = [
  ['apiVersion'],
  ['kind'],
  ['discovery', 'bootstrapToken'],
  ['discovery', 'tlsBootstrapToken'],
  ['discovery', 'file'],
  ['nodeRegistration', 'name'],
  ['nodeRegistration', 'taints'],
  ['nodeRegistration', 'kubeletExtraArgs'],
  ['controlPlane', 'certificateKey'],
];

const OWN_RANCHER_FIELDS = [
  ...[
    'server',
    'token',
    'token-file',
    'node-name',
    'with-node-id',
    'node-label',
    'node-taint',
    'kubelet-arg',
  ],
  ...[
    'disable-etcd',
    'disable-apiserver',
    'disable-controller-manager',
    'disable-scheduler',
    'disable-agent',
  ],
  ...['cluster-init', 'cluster-reset'],
].flatMap((field) => [[field], [`${field}+`]]);

const OWN_CLUSTER_CONFIG_FIELDS = [
  ['apiVersion'],
  ['kind'],
  ['kubernetesVersion'],
  ['controlPlaneEndpoint'],
  ['certificatesDir'],
  ['certificateValidityPeriod'],
  ['networking', 'podSubnet'],
  ['networking', 'serviceSubnet'],
  ['etcd', 'external'],
];

const OWN_MANAGED_SERVER_FIELDS = ['cluster-cidr', 'service-cidr', 'data-dir', 'datastore-endpoint'].map(
  (field) => [field],
);

/** The fields of a machine's `joinConfig` that Tenure sets itself. */
export function ownFieldErrors(distribution: string, config: unknown, forServer: boolean): FieldError[] {
  const kubeadm = [...OWN_KUBEADM_FIELDS, ...(forServer ? [] : [['controlPlane']])];
  return refuseFields(distribution === 'kubeadm' ? kubeadm : OWN_RANCHER_FIELDS, config);
}

/** The fields of a Cluster's `serverConfig` and `clusterConfig` that Tenure sets itself. */
export function ownClusterFieldErrors(spec: {
  serverConfig?: unknown;
  clusterConfig?: unknown;
  version?: unknown;
}): FieldError[] {
  const own = {
    serverConfig: [...OWN_RANCHER_FIELDS, ...(spec.version ? OWN_MANAGED_SERVER_FIELDS : [])],
    clusterConfig: OWN_CLUSTER_CONFIG_FIELDS,
  };
  return (['serverConfig', 'clusterConfig'] as const).flatMap((at) =>
    refuseFields(own[at], spec[at]).map(({ field, message }) => ({ field: `${at}.${field}`, message })),
  );
}

function refuseFields(own: string[][], config: unknown): FieldError[] {
  const errors = new Map<string, string>();
  for (const path of own) {
    let value = config;
    for (const [depth, key] of path.entries()) {
      if (value === undefined) break;
      if (!isMapping(value)) {
        errors.set(path.slice(0, depth).join('.'), 'must be a mapping');
        break;
      }
      // kubeadm reads a field in any letter case, if only with a warning.
      value = Object.entries(value).find(([given]) => given.toLowerCase() === key.toLowerCase())?.[1];
      if (value !== undefined && depth === path.length - 1) {
        errors.set(
          path.join('.'),
          "is set by Tenure, from the Cluster and from the machine's roles and node",
        );
      }
    }
  }
  return [...errors].map(([field, message]) => ({ field, message }));
}
