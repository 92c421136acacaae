// The fields of a managed cluster, which is one that Tenure has founded or taken over, and upgrades itself.
import { z } from 'zod';
import { LIMITS } from '../../limits';
import { joinConfig } from '../../machine/join-settings';
import type { DistributionName } from '../../machine/roles';
import { duration, mapping, name, secretReference, timestamp } from '../../manifests/fields';
import type { FieldError } from '../../problem';
import { restorePreview, restoreStatus } from '../restore/schema';
import { snapshotSettings, snapshotStatus } from '../snapshots/schema';
import { isNetwork, type Network, networkErrors } from './network';
import { takeoverStatus } from './takeover';
import { minorOf } from './version';

const API_PORT = 6443;
/** Tenure writes kubeadm's configuration as v1beta4, which came with this version. */
const OLDEST_MINOR = 31;

const NOT_A_VERSION = 'must be a whole version of Kubernetes, such as v1.34.3';
const version = z
  .string({ error: NOT_A_VERSION })
  .toLowerCase()
  .regex(/^v?1\.(0|[1-9]\d{0,2})\.(0|[1-9]\d{0,2})(\+(rke2r|k3s)\d{1,3})?$/, {
    error: NOT_A_VERSION,
    abort: true,
  })
  .overwrite((text) => text.replace(/^v?/, 'v'))
  .refine((text) => minorOf(text) >= OLDEST_MINOR, `must be v1.${OLDEST_MINOR}.0 or later`);

const isAddress = (host: string): boolean => z.union([z.ipv4(), z.ipv6()]).safeParse(host).success;

const host = z
  .string()
  .toLowerCase()
  .refine((text) => isAddress(text) || (name.safeParse(text).success && /[a-z]/.test(text)), {
    error: 'must be an IP address or a DNS name, without a scheme or a port',
    abort: true,
  });

const range = z
  .string()
  .overwrite((text) => text.replace(/\s/g, '').toLowerCase())
  .refine(isNetwork, {
    error: 'must be a range such as 10.244.0.0/16, or an IPv4 and an IPv6 range joined by a comma',
    abort: true,
  });

export const managedFields = {
  version: version
    .optional()
    .describe(
      'The version of Kubernetes, such as v1.34.3 or v1.34.3+rke2r1. Changing it upgrades the cluster. Beside a kubeconfig, it has Tenure take the cluster over.',
    ),
  endpoint: mapping({
    host: host.describe('An IP address or a DNS name.'),
    port: z.int().min(1).max(65_535).default(API_PORT).describe('With a virtual IP, it must be 6443.'),
    virtualIp: z
      .boolean()
      .default(false)
      .describe('Whether the control plane holds this address itself. Otherwise it is your load balancer.'),
  })
    .optional()
    .describe(
      'Where the API server is reached. With this field, Tenure founds the cluster. It never changes.',
    ),
  network: mapping({
    pods: range.default('10.244.0.0/16').describe('The range for pods.'),
    services: range.default('10.96.0.0/12').describe('The range for Services.'),
  })
    .optional()
    .describe('For dual stack, join two ranges with a comma. It never changes.'),
  addons: z
    .array(secretReference)
    .max(LIMITS.addons)
    .optional()
    .describe(
      'Files of Kubernetes manifests, such as the network plug-in. Tenure applies them again when they change.',
    ),
  clusterConfig: joinConfig
    .optional()
    .describe(
      'For kubeadm: fields of ClusterConfiguration, in v1beta4. A change reaches only new control-plane machines.',
    ),
  kubeVip: mapping({
    image: z
      .string()
      .regex(/^\S+$/, 'must be the name of an image')
      .optional()
      .describe('Another image of kube-vip.'),
    env: z
      .record(z.string().regex(/^\w+$/), z.union([z.string(), z.number(), z.boolean()]))
      .optional()
      .describe('More of its environment variables, such as vip_interface.'),
  })
    .optional()
    .describe(
      'Settings for kube-vip, which holds the virtual IP. A change reaches only new control-plane machines.',
    ),
  snapshots: snapshotSettings
    .optional()
    .describe(
      'When and where etcd snapshots are taken, besides those before an upgrade, a restore and a delete.',
    ),
  keepSnapshots: z
    .int()
    .min(1)
    .max(LIMITS.snapshots)
    .optional()
    .describe('How many etcd snapshots Tenure keeps. The default is 5.'),
  renewAfter: duration('10s', '330d')
    .optional()
    .describe(
      'Control-plane machines are replaced, or renewed in place, when their certificates have this age. Those last a year. The default is 270d.',
    ),
};

type ManagedFields = z.output<z.ZodObject<typeof managedFields>>;
export type Endpoint = NonNullable<ManagedFields['endpoint']>;

export const defaultNetwork = (): Network => managedFields.network.unwrap().parse({});

const SUFFIXES: Record<DistributionName, string> = { kubeadm: '', rke2: '+rke2r', k3s: '+k3s' };

export function versionErrors(distribution: DistributionName, version: string): FieldError[] {
  const suffix = SUFFIXES[distribution];
  const message = `must be a version of ${distribution}, such as v1.34.3${suffix && `${suffix}1`}`;
  return (/\+(rke2r|k3s)/.exec(version)?.[0] ?? '') === suffix ? [] : [{ field: 'version', message }];
}

/** The errors that involve several fields of a Cluster that has an endpoint. */
export function managedErrors(
  spec: ManagedFields & { distribution: DistributionName; endpoint: Endpoint },
): FieldError[] {
  const { distribution, endpoint, version } = spec;
  const errors = networkErrors(spec.network ?? defaultNetwork(), endpoint.host);
  const refuse = (field: string, message: string): void => void errors.push({ field, message });

  if (version) errors.push(...versionErrors(distribution, version));
  else refuse('version', 'is required for a cluster that Tenure founds');
  if (!endpoint.virtualIp) {
    if (spec.kubeVip) refuse('kubeVip', 'is used only with endpoint.virtualIp');
    return errors;
  }
  if (!isAddress(endpoint.host)) refuse('endpoint.host', 'must be an IP address, because it is a virtual IP');
  if (endpoint.port !== API_PORT) refuse('endpoint.port', `must be ${API_PORT} with a virtual IP`);
  return errors;
}

export const managedStatus = {
  foundedAt: timestamp.optional(),
  takeover: takeoverStatus.optional(),
  version: z.string().optional().describe('Set while every machine runs this one version.'),
  versions: z
    .array(z.object({ version: z.string(), controlPlane: z.int(), workers: z.int() }))
    .optional()
    .describe('How many machines run each version, from the oldest to the newest.'),
  stalled: z.boolean().optional().describe('Whether what it is waiting for needs a person.'),
  warnings: z.array(z.string()).optional(),
  ...snapshotStatus,
  restore: restoreStatus.optional().describe('Its latest restore from a snapshot.'),
  restorePreview: restorePreview.optional().describe('Only the answer to a dry run of a restore has it.'),
};

export const kubeconfigTtl = duration('1m', '24h').describe(
  'How long the kubeconfig is valid. The default is 1h.',
);

export const issuedKubeconfig = z.object({ kubeconfig: z.string(), expiresAt: timestamp });
export type IssuedKubeconfig = z.output<typeof issuedKubeconfig>;
