import { z } from 'zod';
import { MAINTENANCE } from '../kinds/operations';
import { LIMITS } from '../limits';
import { duration, labelKey, mapping, name, oneOf, secretReference, timestamp } from '../manifests/fields';
import { envelope, metadata, protectedField, withoutTenureKeys } from '../manifests/metadata';
import { preview } from '../manifests/preview';
import { joinConfig, kubeletArgs } from './join-settings';
import { FAILURE_REASONS, INSTANCE_STATES, PHASES } from './phases';
import { isServer, ROLES } from './roles';

/**
 * Replaces inline user data in a reply to a caller who may not read it. An apply refuses it, so that nobody applies a
 * copy that lacks the user data.
 */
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

const taints = z
  .array(
    mapping({
      key: labelKey.describe("The taint's key."),
      value: nodeLabelValue.optional().describe("The taint's value."),
      effect: oneOf('NoSchedule', 'PreferNoSchedule', 'NoExecute').describe("The taint's effect."),
    }),
  )
  .max(LIMITS.labels)
  .optional();

// A new field must be optional and have no default. A pool would take a default for a change to its template, and
// replace its machines.
export const specFields = mapping({
  provider: name.describe('The name of a provider in the configuration.'),
  instance: z
    .record(z.string(), z.unknown())
    .default({})
    .describe("The provider's own fields, which its page lists."),
  userData: z
    .union([inlineUserData, secretReference], { error: 'must be text or { secret: NAME }' })
    .optional()
    .describe(
      'The instance gets it at its first boot. Anyone who can read the history can read inline text, while a secret stays out of the history.',
    ),
  timeouts: mapping({
    create: duration('1ms', '24h')
      .default('20m')
      .describe('The create fails and is rolled back after this long.'),
    delete: duration('1ms', '24h')
      .default('30m')
      .describe('The teardown fails after it has met errors for this long.'),
    drain: duration('1ms', '30d')
      .optional()
      .describe(
        'After this long, the teardown continues although pods are left. By default, there is no limit.',
      ),
    detach: duration('1ms', '30d')
      .optional()
      .describe(
        'After this long, the teardown continues although volumes are attached. By default, there is no limit.',
      ),
  })
    .prefault({})
    .describe('Time limits. None counts the time for which Temporal or every Temporal worker was down.'),
  onFailure: oneOf('rollback', 'keep')
    .default('rollback')
    .describe('Whether a failed create is rolled back, or its instance is kept for inspection.'),
  cluster: name.optional().describe('The name of the Cluster to join.'),
  roles: z
    .array(oneOf(...ROLES))
    .min(1)
    .max(ROLES.length)
    .optional()
    .describe('The roles of its Node. In a cluster, the default is worker.'),
  node: mapping({
    labels: z
      .record(labelKey, nodeLabelValue)
      .refine(
        (given) => Object.keys(given).length <= LIMITS.labels,
        `must be at most ${LIMITS.labels} labels`,
      )
      .superRefine(withoutTenureKeys)
      .optional()
      .describe('Labels for the Node.'),
    taints: taints.describe('Taints for the Node.'),
    startupTaints: taints.describe(
      'Taints that the Node registers with, for an agent to lift. Tenure never sets them again.',
    ),
    kubeletArgs: kubeletArgs.optional(),
    joinConfig: joinConfig.optional(),
  })
    .optional()
    .describe('Settings for its Node. They need a cluster.'),
  hooks: mapping({
    preDrain: hookNames.describe('These pause the teardown before the drain.'),
    preTerminate: hookNames.describe('These pause the teardown before the instance is destroyed.'),
  })
    .optional()
    .describe('Each hook is a name that pauses the teardown until it is released.'),
  addressPool: name
    .optional()
    .describe('The name of an AddressPool, from which its first network interface gets a static address.'),
  protected: protectedField,
  adopt: mapping({
    instanceId: z.string().min(1).max(512).describe("The provider's ID of a running instance."),
    pool: name
      .optional()
      .describe('The pool that the machine joins once it is Running. Its replicas grow by one.'),
    unverified: z
      .boolean()
      .optional()
      .describe(
        'Your word that the Node runs on the instance, if the two have no ID, address or name to compare.',
      ),
  })
    .optional()
    .describe(
      "Takes over an instance that exists. In a cluster, the machine's name must be that of its Node.",
    ),
});

export const machineSpec = specFields
  .superRefine(({ cluster, roles, node, hooks, adopt, addressPool }, context) => {
    const refuse = (field: string, message: string): void =>
      context.addIssue({ code: 'custom', path: [field], message });
    if (!cluster && isServer(roles)) refuse('roles', 'needs a cluster');
    if (!cluster && node) refuse('node', 'needs a cluster');
    if (adopt && addressPool) {
      refuse('addressPool', 'does not go with adopt, because the instance keeps its address');
    }
    const repeats = (names: string[]): boolean => new Set(names).size < names.length;
    if (repeats(Object.values(hooks ?? {}).flat())) refuse('hooks', 'must each have a name of their own');
    const allTaints = [...(node?.taints ?? []), ...(node?.startupTaints ?? [])];
    if (repeats(allTaints.map(({ key, effect }) => `${key}:${effect}`))) {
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
  cause: z.enum(['NoCapacity']).optional().describe('Set if the platform had no room for the instance.'),
  log: z.string().optional().describe("The last lines of the instance's output, if its create failed."),
});
export type Failure = z.output<typeof failure>;

const stepRun = z.object({
  name: z.string(),
  stage: z.enum(['create', 'undo', 'delete', 'maintenance']),
  startedAt: timestamp,
  finishedAt: timestamp.optional(),
  outcome: z.enum(['done', 'stopped', 'failed']).optional(),
  retries: z.int(),
});
export type StepRun = z.output<typeof stepRun>;

const nodeHealth = z.object({
  healthy: z.boolean().describe('The Node exists and is Ready.'),
  gone: z.boolean(),
  cordoned: z.boolean().optional().describe('Set while the Node is both cordoned and not Ready.'),
  message: z.string(),
  problems: z
    .array(z.object({ type: z.string(), status: z.string(), since: timestamp }))
    .describe('Its conditions that are not as they should be.'),
});
export type NodeHealth = z.output<typeof nodeHealth>;

const upgrade = z.object({
  version: z.string(),
  revision: z.string().describe('The revision of its pool that it has afterwards.'),
  digest: z.string().describe("It changes with the pool's revision and its install command."),
  isRetry: z.boolean().optional().describe('Set if the attempt before this one has failed.'),
});
export type Upgrade = z.output<typeof upgrade>;

const maintenance = z
  .object({
    state: z.enum([...Object.values(MAINTENANCE).map(({ state }) => state), 'Drained', 'Healing']),
    by: z.string(),
    since: timestamp,
    force: z.boolean().optional().describe('Set if it also evicts the pods that have no controller.'),
    cause: z
      .enum(['heal', 'roll'])
      .optional()
      .describe('Set if its pool reboots it: to heal it, or in a rolling reboot.'),
    wasCordoned: z
      .boolean()
      .optional()
      .describe("Set if its pool's reboot leaves the Node cordoned, as it was."),
    upgrade: upgrade.optional().describe('The upgrade in place that is under way, or has failed.'),
    problem: z.string().optional().describe('Why it has not gone as asked.'),
    log: z.string().optional().describe('The last lines of the output of an upgrade that has failed.'),
  })
  .describe('While this is set, its pool does not heal the machine.');
export type Maintenance = z.output<typeof maintenance>;

export const notice = z
  .object({ kind: z.enum(['interruption', 'maintenance']), message: z.string() })
  .describe('Set once the platform has announced that it will reclaim or stop the instance.');
export type Notice = z.output<typeof notice>;

const machineStatus = z.object({
  phase: z.enum(PHASES),
  step: z.string().optional().describe('The step under way, or the one that failed.'),
  waitingFor: z.string().describe('A sentence, while the machine is waiting for something.'),
  failure: failure.optional(),
  version: z.string().optional().describe('In a managed cluster: the version of Kubernetes that it runs.'),
  instanceId: z.string().optional(),
  instanceState: z.enum(INSTANCE_STATES).optional(),
  instanceError: z
    .string()
    .optional()
    .describe('Why the instance cannot be read, although its provider answers.'),
  notice: notice.optional(),
  deletionReason: z
    .string()
    .optional()
    .describe('Why it was deleted, where Tenure knows more than who asked.'),
  addresses: z.array(z.string()),
  leftovers: z.array(z.string()).describe('What Tenure could not remove, a sentence each.'),
  node: nodeHealth.optional(),
  hooks: z.array(z.string()).optional().describe('The hooks that have not been released.'),
  maintenance: maintenance.optional(),
  kept: z.boolean().optional().describe('Set on a Deleted machine whose instance Tenure has let go of.'),
  warnings: z
    .array(z.string())
    .optional()
    .describe('What its adoption has noticed, such as another controller.'),
  preview: preview.optional(),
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
