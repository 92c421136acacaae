import { z } from 'zod';

/** Each may do all that the later ones may. */
export const ACCESS_ROLES = ['admin', 'operator', 'read-only'] as const;

export const caller = z.object({
  name: z.string().describe("The token's name, or that of the person or the workload."),
  role: z.enum(ACCESS_ROLES),
  clusters: z.array(z.string()).optional().describe('Set if the token is confined to these clusters.'),
  providers: z.array(z.string()).optional().describe('Set if the token is confined to these providers.'),
  hasQuotas: z.boolean().optional().describe('Set if /v1/quotas lists any.'),
  expiresAt: z.string().optional().describe('Set for a session or an identity token.'),
  codecPath: z
    .string()
    .optional()
    .describe("For an admin, with encryption on: the Temporal UI's codec endpoint. Keep it secret."),
});
export type Caller = z.output<typeof caller>;
