import { z } from 'zod';
import { duration, labelKey, mapping, oneOf, timestamp } from '../fields';
import { LIMITS } from '../limits';
import { failure, machineSpec } from '../machine';
import { envelope, lastChange, metadata, protectedField } from '../metadata';
import { preview } from '../preview';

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

const poolFields = mapping({
  replicas: replicas.describe('How many machines the pool keeps, from 0 to 2,000.'),
  naming: oneOf('random', 'ordinal')
    .default('random')
    .describe(
      'With ordinal, the machines are NAME-1, NAME-2 and so on, and a replacement takes the same name once its predecessor is Deleted. It never changes.',
    ),
  template: machineSpec.describe("A Machine's spec. Its cluster never changes."),
  protected: protectedField.describe(
    'While it is true, the pool cannot be deleted. To protect its machines, set the field in the template.',
  ),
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
      'How long each Node condition may be bad before the machine is replaced. Ready is bad unless it is True, and any other unless it is False. The default is 5m for Ready.',
    ),
});

function checkSpec(
  { naming, maxSurge, maxUnavailable, template }: Omit<PoolSpec, 'replicas'>,
  context: z.RefinementCtx,
): void {
  const refuse = (field: string, message: string): void =>
    context.addIssue({ code: 'custom', path: [field], message });
  if (template.adopt) {
    refuse('template', 'cannot have adopt, which names one instance. Use tenure adopt --pool');
  }
  if (naming === 'ordinal' && maxSurge !== undefined && !isZero(maxSurge)) {
    refuse('maxSurge', "must be 0 with ordinal naming, where a replacement waits for its predecessor's name");
  } else if (isZero(maxUnavailable) && (naming === 'ordinal' || isZero(maxSurge))) {
    refuse('maxUnavailable', 'must be more than 0 where there is no surge, or a rollout could never move');
  }
}

export const poolSpec = poolFields.superRefine(checkSpec);
export type PoolSpec = z.output<typeof poolFields>;

const writtenSpec = poolFields
  .extend({
    replicas: replicas
      .optional()
      .describe(
        'How many machines the pool keeps, from 0 to 2,000. Without it, a pool keeps its count, and a new one starts with 1.',
      ),
  })
  .superRefine(checkSpec);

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
  updated: z.int().describe('Machines of the current template.'),
  failed: z.int(),
  paused: z.boolean(),
  settled: z.boolean().describe('Whether it has exactly its replicas, and all are ready and updated.'),
  message: z.string().describe('What it is doing or waiting for.'),
  lastFailure: failure.optional().describe('Why its machines fail to come up, while they do.'),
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
  spec: z.object({ template: machineSpec }),
});
export type PoolRevision = z.output<typeof poolRevision>;
