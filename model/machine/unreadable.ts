import { z } from 'zod';

/** A machine that exists, and whose record Tenure cannot read. No list can have it, and none may pass it off as gone. */
export const unreadableMachine = z.object({
  name: z.string(),
  message: z.string().describe('Why it cannot be read, and what to do.'),
});
export type UnreadableMachine = z.output<typeof unreadableMachine>;

export function whyUnlisted(unreadable: { kind?: string; name?: string; message: string }): string {
  const { kind = 'machine', name, message } = unreadable;
  return `${name ? `The ${kind} ${name}` : `A ${kind}`} exists, but cannot be listed. ${message}`;
}
