import { z } from 'zod';
import { credential, endpointSetting, mapping, size, timeoutSetting, tlsSettings } from '..';

const endpoint = endpointSetting('https://pve.example:8006')
  .refine(
    (url) => /^(https:|http:\/\/(localhost|127\.[\d.]+|\[::1\])(:|$))/.test(new URL(url).origin),
    'must begin with https, because each request carries the token',
  )
  // The address is often copied from a browser, or from another tool's settings.
  .transform((url) => url.replace(/(\/api2\/json)?\/?([?#].*)?$/, ''));

const idOf = (what: string): z.ZodString =>
  z.string().regex(/^[A-Za-z0-9][\w.-]{0,127}$/, `must be the name of ${what}`);

const vmId = z.int().min(100).max(999_999_999);

export const options = mapping({
  ...tlsSettings,
  endpoint: endpoint.describe('The address of one node, or of a load balancer in front of several.'),
  otherEndpoints: z
    .array(endpoint)
    .max(32)
    .optional()
    .describe('More nodes of the same cluster, for when the first is down or has no quorum.'),
  token: credential.describe('An API token, as USER@REALM!NAME=SECRET.'),
  isoStorage: idOf('a storage')
    .optional()
    .describe(
      'The storage for cloud-init images. By default it is one that the token may use, shared if possible.',
    ),
  resourcePool: z
    .string()
    .regex(/^[\w.-]+(\/[\w.-]+){0,2}$/, 'must be the name of a resource pool')
    .optional()
    .describe("The resource pool for new VMs, to which the token's privileges can be limited."),
  region: z
    .string()
    .regex(/^[\w.-]{1,63}$/, 'must have only letters, digits, ".", "_" and "-"')
    .optional()
    .describe(
      "The cluster's region in the cloud controller's configuration. The default is the cluster's name.",
    ),
  memoryOvercommit: z
    .number()
    .min(0.1)
    .max(100)
    .default(1)
    .describe("How many times a node's memory its guests may have together."),
  vmIds: mapping({ from: vmId.describe('The lowest.'), to: vmId.describe('The highest.') })
    .refine(({ from, to }) => from <= to, 'must not end before it begins')
    .optional()
    .describe('The IDs for new VMs. The default is 1000000 to 99999999, above those that Proxmox suggests.'),
  timeout: timeoutSetting,
});
export type ProxmoxOptions = z.output<typeof options>;

export const vmIdsOf = ({ vmIds }: ProxmoxOptions): { from: number; to: number } =>
  vmIds ?? { from: 1_000_000, to: 99_999_999 };

/** The fields that are applied after the clone. */
export const hardware = {
  cpu: z
    .int()
    .min(1)
    .max(1024)
    .optional()
    .describe("Replaces the template's number of CPUs. They form one socket."),
  memory: size.optional().describe("Replaces the template's memory."),
  diskSize: size.optional().describe('The size of the boot disk, which can only grow.'),
  networks: z
    .array(
      mapping({
        bridge: idOf('a bridge or a VNet').describe('A bridge, or a VNet of the SDN.'),
        vlan: z.int().min(1).max(4094).optional().describe('The VLAN tag.'),
        mtu: z.int().min(576).max(65_520).optional().describe('The MTU.'),
        firewall: z.boolean().optional().describe("Puts the NIC behind Proxmox's firewall."),
      }),
    )
    .min(1)
    .max(10)
    .optional()
    .describe("These replace the template's NICs with VirtIO ones."),
};

export const fields = mapping({
  template: z
    .union([idOf('a template'), vmId], { error: "must be a template's name or ID" })
    .describe('The name or ID of a template with cloud-init and qemu-guest-agent.'),
  nodes: z
    .array(idOf('a node'))
    .min(1)
    .max(64)
    .optional()
    .describe('The nodes on which the VM may be placed. By default it may be on any.'),
  storage: idOf('a storage').optional().describe("The storage for its disks. The default is the template's."),
  linkedClone: z
    .boolean()
    .optional()
    .describe("Shares the template's disks, which is quick and saves space. By default, they are copied."),
  ...hardware,
}).refine(({ linkedClone, storage }) => !(linkedClone && storage), {
  path: ['storage'],
  error: "cannot be set for a linked clone, which stays on its template's storage",
});
export type ProxmoxFields = z.output<typeof fields>;
