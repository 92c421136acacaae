import { z } from 'zod';
import { duration, labelKey, mapping, name, oneOf, secretReference, timestamp } from './fields';
import { joinConfig, kubeletArgs } from './join-settings';
import { LIMITS } from './limits';
import { envelope, metadata, withoutTenureKeys } from './metadata';
import { FAILURE_REASONS, INSTANCE_STATES, PHASES } from './phases';
import { isServer, ROLES } from './roles';

/** Stands in a reply for inline user data that the caller may not read, so that nobody applies a copy that lacks it. */
export const WITHHELD = '[withheld: read it with an admin token]';

const inlineUserData = z
  .string()
  .refine(
    (text) => text.trim() !== WITHHELD,
    'was withheld from this copy; export it again with an admin token, or put the real user data here',
  )
  .refine(
    (text) => new TextEncoder().encode(text).length <= LIMITS.userDataBytes,
    `must be at most ${LIMITS.userDataBytes / 1024} KiB`,
  );

const nodeLabelValue = z
  .string()
  .regex(
    /^([A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?)?$/,
    'must be a Kubernetes label value: at most 63 letters, digits, "-", "_" and "."',
  );

const hookNames = z.array(labelKey).max(LIMITS.hooks).optional();

// A new field must be optional and have no default: a pool would take the default for a new template, and roll out.
const specFields = mapping({
  provider: name.describe('A provider from the configuration.'),
  instance: z.record(z.string(), z.unknown()).default({}).describe("The provider's own fields."),
  userData: z
    .union([inlineUserData, secretReference], { error: 'must be text or { secret: NAME }' })
    .optional()
    .describe('Given to the instance at its first boot. A secret stays out of the history.'),
  timeouts: mapping({
    create: duration('1ms', '24h').default('20m'),
    delete: duration('1ms', '24h').default('30m'),
    drain: duration('1ms', '30d')
      .optional()
      .describe('After this, the teardown goes on whatever pods are left.'),
    detach: duration('1ms', '30d')
      .optional()
      .describe('After this, the teardown goes on whatever volumes are attached.'),
  }).prefault({}),
  onFailure: oneOf('rollback', 'keep')
    .default('rollback')
    .describe('Whether a failed create is undone, or its instance kept for a look.'),
  cluster: name.optional().describe('The Cluster to join.'),
  roles: z
    .array(oneOf(...ROLES))
    .min(1)
    .max(ROLES.length)
    .optional()
    .describe('In a cluster, worker by default.'),
  node: mapping({
    labels: z
      .record(labelKey, nodeLabelValue)
      .refine(
        (given) => Object.keys(given).length <= LIMITS.labels,
        `must be at most ${LIMITS.labels} labels`,
      )
      .superRefine(withoutTenureKeys)
      .optional(),
    taints: z
      .array(
        mapping({
          key: labelKey,
          value: nodeLabelValue.optional(),
          effect: oneOf('NoSchedule', 'PreferNoSchedule', 'NoExecute'),
        }),
      )
      .max(LIMITS.labels)
      .optional(),
    kubeletArgs: kubeletArgs.optional(),
    joinConfig: joinConfig.optional(),
  }).optional(),
  hooks: mapping({ preDrain: hookNames, preTerminate: hookNames })
    .optional()
    .describe('Names that each hold the teardown until they are released.'),
});

export const machineSpec = specFields
  .superRefine(({ cluster, roles, node, hooks }, context) => {
    const refuse = (field: string, message: string): void =>
      context.addIssue({ code: 'custom', path: [field], message });
    if (!cluster && isServer(roles)) refuse('roles', 'needs a cluster');
    if (!cluster && node) refuse('node', 'needs a cluster');
    const repeats = (names: string[]): boolean => new Set(names).size < names.length;
    if (repeats(Object.values(hooks ?? {}).flat())) refuse('hooks', 'must each have a name of their own');
    if (repeats(node?.taints?.map(({ key, effect }) => `${key}:${effect}`) ?? [])) {
      refuse('node', 'has two taints with one key and effect');
    }
  })
  .overwrite((spec) =>
    spec.cluster
      ? { ...spec, roles: ROLES.filter((role) => (spec.roles ?? ['worker']).includes(role)) }
      : spec,
  );
export type MachineSpec = z.output<typeof machineSpec>;

export const machineManifest = mapping({ ...envelope, kind: oneOf('Machine'), spec: machineSpec });
export type MachineManifest = z.input<typeof machineManifest>;

export const failure = z.object({
  reason: z.enum(FAILURE_REASONS),
  message: z.string(),
  log: z.string().optional().describe("The last lines of the instance's output, if its create failed."),
});
export type Failure = z.output<typeof failure>;

const stepRun = z.object({
  name: z.string(),
  stage: z.enum(['create', 'undo', 'delete']),
  startedAt: timestamp,
  finishedAt: timestamp.optional(),
  outcome: z.enum(['done', 'stopped', 'failed']).optional(),
  retries: z.int(),
});
export type StepRun = z.output<typeof stepRun>;

const nodeHealth = z.object({
  healthy: z.boolean().describe('The Node exists and is Ready.'),
  gone: z.boolean(),
  message: z.string(),
  problems: z
    .array(z.object({ type: z.string(), status: z.string(), since: timestamp }))
    .describe('Its conditions that are not as they should be.'),
});
export type NodeHealth = z.output<typeof nodeHealth>;

const machineStatus = z.object({
  phase: z.enum(PHASES),
  step: z.string().optional().describe('The step under way, or the one that failed.'),
  waitingFor: z.string().describe('A sentence, while something holds the machine up.'),
  failure: failure.optional(),
  instanceId: z.string().optional(),
  instanceState: z.enum(INSTANCE_STATES).optional(),
  instanceError: z
    .string()
    .optional()
    .describe('Why the instance cannot be read, although its provider answers.'),
  deletionReason: z
    .string()
    .optional()
    .describe('Why it was deleted, where Tenure knows more than who asked.'),
  addresses: z.array(z.string()),
  leftovers: z.array(z.string()).describe('What Tenure could not remove, a sentence each.'),
  node: nodeHealth.optional(),
  hooks: z.array(z.string()).optional().describe('The hooks that have not been released.'),
  steps: z.array(stepRun),
  historyUrl: z.string().optional().describe("The machine's workflows in the Temporal UI."),
});
export type MachineStatus = z.output<typeof machineStatus>;

export const machine = z.object({
  apiVersion: z.literal('tenure/v1'),
  kind: z.literal('Machine'),
  metadata,
  spec: machineSpec,
  status: machineStatus,
});
export type Machine = z.output<typeof machine>;
