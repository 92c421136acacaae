import { z } from 'zod';

/** It counts every machine within its lists, whoever has asked for that. */
export const quota = z.object({
  of: z.string().describe('The token or the grant that has it.'),
  machines: z.int().describe('The limit.'),
  clusters: z.array(z.string()).optional().describe('Set if it counts only the machines of these clusters.'),
  providers: z.array(z.string()).optional().describe('Set if it counts only those on these providers.'),
});
export type Quota = z.output<typeof quota>;

export const quotaUsage = quota.extend({ used: z.int().describe('How many machines are in use.') });
export type QuotaUsage = z.output<typeof quotaUsage>;

export const quotaDemand = quotaUsage.extend({ more: z.int().describe('How many the request would add.') });
export type QuotaDemand = z.output<typeof quotaDemand>;
