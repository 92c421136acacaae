import { z } from 'zod';

export const ACCESS_ROLES = ['admin', 'read-only'] as const;

export const caller = z.object({
  name: z.string().describe("The token's name."),
  role: z.enum(ACCESS_ROLES),
  codecPath: z
    .string()
    .optional()
    .describe("For an admin, with encryption on: the Temporal UI's codec endpoint. Keep it secret."),
});
export type Caller = z.output<typeof caller>;
