import { z } from 'zod';
import { credential, endpointSetting, LIMITS, mapping, size, timeoutSetting, tlsSettings } from '..';

export const options = mapping({
  ...tlsSettings,
  endpoint: endpointSetting('https://vcenter.example/sdk')
    .transform((url) => (new URL(url).pathname === '/' ? new URL('/sdk', url).href : url))
    .describe('The address of vCenter.'),
  user: z
    .union([z.string().min(1), credential], {
      error: 'must be a user name, or { env: NAME }, { file: PATH } or { secret: NAME }',
    })
    .describe('A user name, or a credential that holds one.'),
  password: credential.describe("The user's password."),
  timeout: timeoutSetting,
});
export type VSphereOptions = z.output<typeof options>;

const reference = z.string().regex(/^\P{Cc}{1,1024}$/u, 'must be a name or an inventory path');

export const fields = mapping({
  template: reference.describe('A template or a VM, with VMware Tools and cloud-init 21.3 or later.'),
  datacenter: reference.optional().describe('It is needed if there are several datacenters.'),
  folder: reference.optional().describe("The default is the datacenter's VM folder."),
  resourcePool: reference
    .optional()
    .describe('It is needed if there are several clusters. A cluster stands for its root pool.'),
  datastore: reference.optional().describe("The default is the template's datastore."),
  networks: z
    .array(reference)
    .min(1)
    .max(10)
    .optional()
    .describe(
      "These replace the template's NICs with vmxnet3 ones, on standard, distributed or NSX networks.",
    ),
  networkData: z
    .string()
    .min(1)
    .max(LIMITS.userDataBytes)
    .optional()
    .describe("cloud-init's network configuration, for a network without DHCP."),
  cpu: z
    .int()
    .min(1)
    .max(1024)
    .optional()
    .describe("Replaces the template's number of CPUs. They form one socket."),
  memory: size.optional().describe("Replaces the template's memory."),
  diskSize: size.optional().describe('The size of the first disk, which can only grow.'),
});
export type VSphereFields = z.output<typeof fields>;
