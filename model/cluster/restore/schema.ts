// A request to restore a managed cluster from a snapshot, and what its status shows of that.
import { z } from 'zod';
import { mapping, timestamp } from '../../manifests/fields';
import { listedSnapshot } from '../snapshots/schema';

export const restoreOptions = mapping({
  snapshot: z
    .string()
    .min(1)
    .max(64)
    .optional()
    .describe("The snapshot's ID. The default is the newest that was not taken for a restore."),
  assumeOff: z
    .boolean()
    .optional()
    .describe('You have made sure that the old control-plane hosts which Tenure cannot reach stay off.'),
  assumeEndpoint: z
    .boolean()
    .optional()
    .describe(
      "The endpoint is an old machine's own address, and you lead it to the new control plane yourself.",
    ),
});
export type RestoreOptions = z.output<typeof restoreOptions>;

export const restoreStep = z.enum([
  'verifySnapshot',
  'savePresentState',
  'stopControlPlane',
  'startControlPlane',
  'growControlPlane',
]);
export type RestoreStepName = z.output<typeof restoreStep>;

export const restoreStatus = z.object({
  snapshot: z.string().describe("The snapshot's ID."),
  phase: z.enum(['Running', 'Succeeded', 'Failed', 'Cancelled']),
  step: restoreStep.optional().describe('It can be cancelled until stopControlPlane.'),
  message: z.string().describe('What it is waiting for, or how it has ended.'),
  stalled: z.boolean().optional().describe('Whether what it is waiting for needs a person.'),
  savedAs: z.string().optional().describe('The ID of the snapshot that has the state before the restore.'),
  by: z.string(),
  startedAt: timestamp,
  finishedAt: timestamp.optional(),
});
export type RestoreStatus = z.output<typeof restoreStatus>;

export const restorePreview = z.object({
  snapshot: listedSnapshot,
  losses: z.array(z.string()).describe('What the restore loses and does, in sentences.'),
  destroy: z.array(z.string()).describe('The control-plane machines that it destroys.'),
  unconfirmed: z
    .array(z.string())
    .describe('The old control-plane machines that Tenure cannot confirm off. They need assumeOff.'),
});
export type RestorePreview = z.output<typeof restorePreview>;
