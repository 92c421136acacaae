import { z } from 'zod';
import { timestamp } from './fields';
import { INSTANCE_STATES } from './phases';

export const orphan = z.object({
  provider: z.string(),
  instanceId: z.string(),
  name: z.string().describe("The machine name in the instance's tags."),
  uid: z.string().describe("The machine UID in the instance's tags."),
  state: z.enum(INSTANCE_STATES),
});
export type Orphan = z.output<typeof orphan>;

export const providerStatus = z.object({
  name: z.string(),
  type: z.string(),
  state: z.enum(['Ready', 'Unreachable', 'Unknown']),
  message: z.string(),
  since: timestamp.optional().describe('When the state last changed.'),
  machines: z.int(),
  orphans: z.int(),
});
export type ProviderStatus = z.output<typeof providerStatus>;

/** What a provider's watcher found in its latest round. */
export interface ProviderReport extends Omit<ProviderStatus, 'orphans'> {
  orphans: Orphan[];
}
