import { z } from 'zod';
import { duration, labels, mapping, name, oneOf, secretReference, timestamp, uid } from './fields';
import { LIMITS } from './limits';
import { FAILURE_REASONS, INSTANCE_STATES, PHASES } from './phases';

const inlineUserData = z
  .string()
  .refine(
    (text) => new TextEncoder().encode(text).length <= LIMITS.userDataBytes,
    `must be at most ${LIMITS.userDataBytes / 1024} KiB`,
  );

export const machineSpec = mapping({
  provider: name.describe('A provider from the configuration.'),
  instance: z.record(z.string(), z.unknown()).default({}).describe("The provider's own fields."),
  userData: z
    .union([inlineUserData, secretReference], { error: 'must be text or { secret: NAME }' })
    .optional()
    .describe('Given to the instance at its first boot. A secret stays out of the history.'),
  timeouts: mapping({
    create: duration('1ms', '24h').default('20m'),
    delete: duration('1ms', '24h').default('30m'),
  }).prefault({}),
  onFailure: oneOf('rollback', 'keep')
    .default('rollback')
    .describe('Whether a failed create is undone, or its instance kept for a look.'),
});
export type MachineSpec = z.output<typeof machineSpec>;

/** Fields that Tenure sets. They are passed over, so that the output of `get` can be applied. */
const setByTenure = z.unknown().optional().describe('Set by Tenure; ignored in a request.');

const ownLabels = labels.superRefine((given, context) => {
  for (const key of Object.keys(given).filter((key) => key.startsWith('tenure/'))) {
    context.addIssue({
      code: 'custom',
      path: [key],
      message: 'labels under tenure/ are set by Tenure alone',
    });
  }
});

/** The fields around the spec of any resource that a user writes. */
export const envelope = {
  apiVersion: oneOf('tenure/v1'),
  metadata: mapping({
    name,
    labels: ownLabels.default({}),
    uid: setByTenure,
    creationTimestamp: setByTenure,
    deletionTimestamp: setByTenure,
  }),
  status: setByTenure,
};

export const machineManifest = mapping({ ...envelope, kind: oneOf('Machine'), spec: machineSpec });
export type MachineManifest = z.input<typeof machineManifest>;

export const metadata = z.object({
  name,
  uid,
  labels: z.record(z.string(), z.string()),
  creationTimestamp: timestamp,
  deletionTimestamp: timestamp.optional(),
});
export type Metadata = z.output<typeof metadata>;

export const failure = z.object({ reason: z.enum(FAILURE_REASONS), message: z.string() });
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

const machineStatus = z.object({
  phase: z.enum(PHASES),
  step: z.string().optional().describe('The step under way, or the one that failed.'),
  waitingFor: z.string().describe('A sentence, while something holds the machine up.'),
  failure: failure.optional(),
  instanceId: z.string().optional(),
  instanceState: z.enum(INSTANCE_STATES).optional(),
  addresses: z.array(z.string()),
  leftovers: z.array(z.string()).describe('What Tenure could not remove, a sentence each.'),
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
