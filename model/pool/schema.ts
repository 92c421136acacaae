import { z } from 'zod';
import { formatDuration, milliseconds } from '../duration';
import { LIMITS } from '../limits';
import { isServer } from '../machine/roles';
import { failure, machineSpec, specFields } from '../machine/schema';
import { DNS_LABEL, duration, labelKey, mapping, oneOf, size, timestamp } from '../manifests/fields';
import { envelope, lastChange, metadata, protectedField } from '../manifests/metadata';
import { preview } from '../manifests/preview';
import { windows, windowWait } from '../windows';

const NOT_A_SHARE = 'must be a whole number, or a percentage such as 25%';
const share = z.union(
  [
    z.int({ error: NOT_A_SHARE }).min(0, NOT_A_SHARE).max(LIMITS.replicas),
    z.string().regex(/^(100|[1-9]?\d)%$/, NOT_A_SHARE),
  ],
  { error: NOT_A_SHARE },
);

export const replicas = z
  .int()
  .min(0, 'must not be negative')
  .max(LIMITS.replicas, `must be at most ${LIMITS.replicas}`);

const isZero = (given: number | string | undefined): boolean => given === 0 || given === '0%';

const { provider, userData, addressPool, node } = specFields.shape;
const overrideFields = {
  provider: provider.optional().describe('Another provider.'),
  instance: z
    .record(z.string(), z.unknown())
    .optional()
    .describe("It is merged into the template's, field by field. A field that is null is removed."),
  userData: userData.describe('Other user data.'),
  addressPool: addressPool.nullable().describe('Another AddressPool, or null for none.'),
  node: node.describe("It is merged into the template's."),
};
const override = mapping(overrideFields);
export type Override = z.output<typeof override>;

const zone = mapping({
  name: z
    .string()
    .regex(new RegExp(`^${DNS_LABEL}$`), 'must be at most 63 lower-case letters, digits and "-"')
    .describe('Its machines and their Nodes are labelled with it.'),
  ...overrideFields,
});
export type Zone = z.output<typeof zone>;

const autoscale = mapping({
  min: replicas.describe('The fewest replicas.'),
  max: replicas.describe('The most replicas.'),
  node: mapping({
    cpu: z.number().positive().max(4096).describe('The number of CPUs.'),
    memory: size.describe('The amount of memory.'),
    ephemeralStorage: size.optional().describe('The disk space for pods that request some.'),
    pods: z.int().min(1).optional().describe('The most pods. The default is 110.'),
    architecture: oneOf('amd64', 'arm64').optional().describe('The default is amd64.'),
    resources: z
      .record(labelKey, z.int().min(0))
      .optional()
      .describe('Extended resources, such as nvidia.com/gpu.'),
  })
    .optional()
    .describe('What one Node offers to pods. The autoscaler needs it to scale from zero.'),
})
  .refine(({ min, max }) => min <= max, { path: ['max'], error: 'must not be less than min' })
  .refine(({ min, node }) => min > 0 || node, {
    path: ['node'],
    error: 'is required with a min of 0, because an empty pool has no Node that the autoscaler could look at',
  });

export const poolFields = mapping({
  replicas: replicas.describe('How many machines the pool keeps, from 0 to 2,000.'),
  naming: oneOf('random', 'ordinal')
    .default('random')
    .describe(
      'With ordinal, the machines are NAME-1, NAME-2 and so on, and a replacement takes the same name once its predecessor is Deleted. It never changes.',
    ),
  template: machineSpec.describe("A Machine's spec. Its cluster never changes."),
  zones: z
    .array(zone)
    .max(LIMITS.zones, `must be at most ${LIMITS.zones} zones`)
    .optional()
    .describe('The pool spreads its machines evenly over these. Each is laid over the template.'),
  fallbacks: z
    .array(override)
    .max(LIMITS.fallbacks, `must be at most ${LIMITS.fallbacks} fallbacks`)
    .optional()
    .describe(
      'When a platform has no room, the pool tries these in order. Each has the fields of a zone but its name, and is laid over the zone.',
    ),
  autoscale: autoscale
    .optional()
    .describe('Makes the pool a node group of the Kubernetes Cluster Autoscaler.'),
  protected: protectedField.describe(
    'While it is true, the pool cannot be deleted. To protect its machines, set the field in the template.',
  ),
  inPlace: mapping({
    install: z
      .string()
      .refine((text) => text.trim() !== '' && !text.includes('\0'), 'must be a shell command')
      .max(LIMITS.installLength, `must be at most ${LIMITS.installLength} characters long`)
      .describe(
        'Shell commands that install the programs of {{version}} on a host, as root. Anyone who can read the pool can read them.',
      ),
  })
    .optional()
    .describe('For ssh hosts: a new version of their cluster upgrades them where they stand, one at a time.'),
  minReady: duration('0s', '24h')
    .optional()
    .describe('How long a new machine must stay healthy before a rollout deletes the next old one.'),
  maxSurge: share
    .optional()
    .describe(
      'How many machines the pool may have beyond its replicas. The default is 1, and with ordinal naming it is always 0. A percentage rounds up.',
    ),
  maxUnavailable: share
    .optional()
    .describe(
      'How many ready machines a rollout may do without. The default is 0, or 1 if there is no surge. A percentage rounds down.',
    ),
  maxUnhealthy: share
    .optional()
    .describe(
      'With more unhealthy machines than this, the pool replaces none that may still be serving. The default is 40%. A percentage rounds up.',
    ),
  unhealthyAfter: z
    .record(labelKey, duration('0s', '30d'))
    .refine(
      (given) => Object.keys(given).length <= LIMITS.labels,
      `must be at most ${LIMITS.labels} conditions`,
    )
    .optional()
    .describe(
      'How long each Node condition may be bad before the machine is replaced. Ready is bad unless it is True, and any other unless it is False. The default is 5m for Ready, which also holds for a Node that is missing.',
    ),
  healing: z
    .array(oneOf('reboot', 'replace'))
    .refine(
      (given) => ['replace', 'reboot', 'reboot,replace'].includes(given.join()),
      'must be [replace], [reboot, replace] or [reboot]',
    )
    .optional()
    .describe(
      'What is done about an unhealthy machine, in order. With reboot, it is first rebooted, or started if it is off. The default is [replace].',
    ),
  maxAge: duration('1s', '3650d')
    .optional()
    .describe(
      "A machine is replaced at this age, within the pool's limits and windows. It must be more than timeouts.create plus minReady.",
    ),
  windows: windows.describe(
    "A rollout, an upgrade, a renewal or a rolling reboot begins its next disruption only while one of these is open, and one of the cluster's.",
  ),
});

function checkSpec(
  {
    naming,
    maxSurge,
    maxUnavailable,
    template,
    zones = [],
    fallbacks = [],
    autoscale,
    inPlace,
  }: Omit<PoolSpec, 'replicas'>,
  context: z.RefinementCtx,
): void {
  const refuse = (field: string, message: string): void =>
    context.addIssue({ code: 'custom', path: [field], message });
  if (template.adopt) {
    refuse('template', 'cannot have adopt, which names one instance. Use tenure adopt --pool');
  }
  if (new Set(zones.map(({ name }) => name)).size < zones.length) {
    refuse('zones', 'must each have a name of their own');
  }
  for (const [field, overrides] of Object.entries({ zones, fallbacks })) {
    if (!template.cluster && overrides.some((each) => each.node)) {
      refuse(field, 'can set node only with a cluster');
    }
  }
  if (inPlace && !template.cluster) refuse('inPlace', 'needs a template with a cluster');
  if (autoscale && (!template.cluster || isServer(template.roles))) {
    refuse('autoscale', "needs a template for a cluster's worker nodes");
  }
  if (naming === 'ordinal' && maxSurge !== undefined && !isZero(maxSurge)) {
    refuse('maxSurge', "must be 0 with ordinal naming, where a replacement waits for its predecessor's name");
  } else if (isZero(maxUnavailable) && (naming === 'ordinal' || isZero(maxSurge))) {
    refuse('maxUnavailable', 'must be more than 0 where there is no surge, or a rollout could never move');
  }
}

export const poolSpec = poolFields.superRefine(checkSpec);
export type PoolSpec = z.output<typeof poolFields>;

/** It holds only for a manifest, because an undo can give a stored pool the timeouts of an earlier template. */
function checkMaxAge(
  { maxAge, minReady = '0s', template }: Omit<PoolSpec, 'replicas'>,
  context: z.RefinementCtx,
): void {
  const provenMs = milliseconds(template.timeouts.create) + milliseconds(minReady);
  if (maxAge === undefined || milliseconds(maxAge) > provenMs) return;
  context.addIssue({
    code: 'custom',
    path: ['maxAge'],
    message: `must be more than ${formatDuration(provenMs)}, which is template.timeouts.create plus minReady, or each new machine could be too old as soon as it is up`,
  });
}

const writtenSpec = poolFields
  .extend({
    replicas: replicas
      .optional()
      .describe(
        'How many machines the pool keeps, from 0 to 2,000. Without it, a pool keeps its count, and a new one starts with 1. After an adoption, it lowers the count only when it is changed. With autoscale, it counts only when it is changed, and stays within min and max.',
      ),
  })
  .superRefine(checkSpec)
  .superRefine(checkMaxAge);

/** A machine's name is the pool's and six more characters, and no part of a DNS name may have over 63. */
const NAME_LENGTH = 57;

export const poolManifest = mapping({ ...envelope, kind: oneOf('Pool'), spec: writtenSpec }).refine(
  ({ metadata }) => metadata.name.length <= NAME_LENGTH,
  {
    path: ['metadata', 'name'],
    error: `must be at most ${NAME_LENGTH} characters long, to leave room in its machines' names`,
  },
);
export type PoolManifest = z.input<typeof poolManifest>;

const poolStatus = z.object({
  phase: z.enum(['Running', 'Deleting']),
  desired: z.int(),
  machines: z.int().describe('All of them, also those that are being deleted.'),
  ready: z.int(),
  updated: z.int().describe('Machines of the current template that are younger than maxAge.'),
  failed: z.int(),
  paused: z.boolean(),
  settled: z
    .boolean()
    .describe('Whether it has exactly its replicas, and all are ready, updated and rebooted.'),
  message: z.string().describe('What it is doing or waiting for.'),
  failedUpgrade: z
    .string()
    .optional()
    .describe('The machine whose upgrade in place has failed, and has stopped the rollout.'),
  lastFailure: failure.optional().describe('Why its machines fail to come up, while they do.'),
  zones: z.array(z.object({ name: z.string(), machines: z.int(), ready: z.int() })).optional(),
  shortages: z
    .array(
      z.object({
        zone: z.string().optional(),
        fallback: z.int().optional().describe('Its index in spec.fallbacks.'),
        until: timestamp,
        message: z.string(),
      }),
    )
    .optional()
    .describe('Where a platform has had no room, and until when the pool does not try there.'),
  window: windowWait
    .extend({ waiting: z.array(z.enum(['rollout', 'maxAge', 'reboot'])) })
    .optional()
    .describe(windowWait.description!),
  reboot: z
    .object({
      since: timestamp,
      left: z.int().describe('The machines that are being rebooted, or whose turn is still to come.'),
      stoppedAt: z.string().optional().describe('A machine that has not come back.'),
    })
    .optional()
    .describe('Set during a rolling reboot.'),
  heldUpBy: z
    .object({ machine: z.string(), reason: z.enum(['Protection', 'Maintenance']) })
    .optional()
    .describe('Set while it can go on only when somebody unprotects or uncordons a machine.'),
  agedOutAt: timestamp.optional().describe('When a machine that was older than maxAge was last Deleted.'),
  lastChange: lastChange.optional(),
  preview: preview.optional(),
  warnings: z.array(z.string()).optional().describe('Set only in the answer to a change.'),
});
export type PoolStatus = z.output<typeof poolStatus>;

export const pool = z.object({
  apiVersion: z.literal('tenure/v1'),
  kind: z.literal('Pool'),
  metadata,
  spec: poolSpec,
  status: poolStatus,
});
export type Pool = z.output<typeof pool>;

export const poolRevision = z.object({
  kind: z.literal('PoolRevision'),
  number: z.int(),
  current: z.boolean(),
  time: timestamp,
  by: z.string(),
  change: z.string().describe('How it differs from the revision that it replaced.'),
  outdated: z
    .int()
    .describe("How many of the pool's machines would be replaced if this were the current revision."),
  spec: z.object({
    template: machineSpec,
    zones: poolFields.shape.zones,
    fallbacks: poolFields.shape.fallbacks,
  }),
});
export type PoolRevision = z.output<typeof poolRevision>;
