import { z } from 'zod';
import { credential, duration, labels, mapping, name } from '..';

const HOST_KEY = /(?:^|\s)((?:ssh-ed25519|ssh-rsa|ecdsa-sha2-nistp\d+) +AAAA[A-Za-z0-9+/]+=*)(?:\s|$)/;

const host = mapping({
  name: name.describe("The host's name, which is also its instance ID."),
  address: z
    .string()
    .regex(
      /^[\w.-]+$|^[0-9a-f]*:[0-9a-f]*:[0-9a-f:.]*$/i,
      'must be a host name or an IP address; a port goes in port',
    )
    .describe('A host name or an IP address.'),
  port: z.int().min(1).max(65_535).default(22).describe('The SSH port.'),
  user: z.string().min(1).default('root').describe('Any user but root needs sudo without a password.'),
  key: credential.describe('A private key without a passphrase.'),
  hostKey: z
    .string()
    .regex(HOST_KEY, 'must be a public key such as "ssh-ed25519 AAAA…", as ssh-keyscan prints it')
    .overwrite((line) => HOST_KEY.exec(line)?.[1] ?? line)
    .describe("The host's public key, as ssh-keyscan prints it."),
  labels: labels.default({}).describe("Labels that a machine's selector can match."),
});
export type SshHost = z.output<typeof host>;

const distinct = (values: string[]): boolean => new Set(values).size === values.length;

export const options = mapping({
  timeout: duration('100ms', '5m').default('10s').describe('The time limit for logging in.'),
  hosts: z
    .array(host)
    .min(1)
    .refine((hosts) => distinct(hosts.map((each) => each.name)), 'must each have a name of their own')
    .refine(
      (hosts) => distinct(hosts.map((each) => `${each.address.toLowerCase()} ${each.port}`)),
      'must each have an address of their own',
    )
    .describe('The hosts that machines can claim.'),
});
export type SshOptions = z.output<typeof options>;

export const fields = mapping({
  host: name.optional().describe('The name of one host. With neither this nor a selector, any host will do.'),
  selector: labels.optional().describe('Labels that the host must have.'),
}).refine(({ host, selector }) => !(host && selector), 'takes a host or a selector, not both');
export type SshFields = z.output<typeof fields>;

export function candidates({ hosts }: SshOptions, { host, selector = {} }: SshFields): SshHost[] {
  return hosts.filter(
    ({ name, labels }) =>
      (host ?? name) === name && Object.entries(selector).every(([key, value]) => labels[key] === value),
  );
}
