import { z } from 'zod';
import { credential, endpointSetting, mapping, size, timeoutSetting, tlsSettings } from '..';

export const options = mapping({
  ...tlsSettings,
  endpoint: endpointSetting('http://one.example:2633/RPC2').describe(
    'The XML-RPC address, such as https://one.example:2633/RPC2.',
  ),
  auth: credential.describe('The text user:password, or user:token.'),
  timeout: timeoutSetting,
});
export type OpenNebulaOptions = z.output<typeof options>;

/** These are the characters that OpenNebula refuses in a name. */
const NAME = String.raw`[^&|:\\";/'#{}$<>\p{Cc}]{1,128}`;

function reference(pattern: string, error: string): z.ZodType<string | number> {
  return z.union(
    [
      z
        .int({ error })
        .min(0, error)
        .max(2 ** 31 - 1, error),
      z.string().regex(new RegExp(`^${pattern}$`, 'u'), error),
    ],
    { error },
  );
}

export const fields = mapping({
  template: reference(NAME, "must be a template's name or ID").describe(
    "The template's name or ID. A value of only digits is an ID.",
  ),
  cpu: z.number().min(0.01).max(4096).optional().describe("Replaces the template's CPU."),
  vcpu: z.int().min(1).max(4096).optional().describe("Replaces the template's VCPU."),
  memory: size.optional().describe("Replaces the template's memory."),
  diskSize: size.optional().describe("The size of the template's first disk."),
  networks: z
    .array(reference(`(?:${NAME}/)?${NAME}`, "must be a network's name, owner/name or ID"))
    .min(1)
    .max(32)
    .optional()
    .describe("These replace the template's NICs. Each is a name, owner/name or an ID."),
});
export type OpenNebulaFields = z.output<typeof fields>;
