import { z } from 'zod';
import { mapping, size, timeoutSetting } from '..';

/** libvirt takes any name without a slash. One that starts with a hyphen would be an option to virsh. */
const libvirtName = (what: string): z.ZodString =>
  z.string().regex(/^[^-/\s\p{Cc}][^/\p{Cc}]{0,254}$/u, `must be the name of ${what}`);

const attachment = {
  network: libvirtName('a libvirt network').optional(),
  bridge: z
    .string()
    .regex(/^[\w.-]{1,15}$/, 'must be the name of a bridge on the hypervisor, such as br0')
    .optional(),
};
export interface Attachment {
  network?: string;
  bridge?: string;
}
const atMostOne = ({ network, bridge }: Attachment): boolean => !(network && bridge);
const NOT_BOTH = 'takes a network or a bridge, not both';

export const options = mapping({
  uri: z
    .string()
    .regex(/^qemu(\+\w+)?:\/\/[^\s/]*\/\S+$/, {
      error: 'must be a URI such as qemu:///system or qemu+ssh://user@host/system',
      abort: true,
    })
    .refine((uri) => !/^[^/]*\/\/[^/@]*:[^/@]*@/.test(uri), 'must hold no password; use an SSH key')
    .default('qemu:///system'),
  pool: libvirtName('a storage pool').default('default'),
  ...attachment,
  consoleLog: z.boolean().default(true),
  timeout: timeoutSetting,
}).refine(atMostOne, NOT_BOTH);
export type LibvirtOptions = z.output<typeof options>;

export const fields = mapping({
  image: libvirtName('a volume in the storage pool, and not a path'),
  cpu: z.int().min(1).max(1024).default(2),
  memory: size.default('2Gi'),
  diskSize: size.optional(),
  ...attachment,
  efi: z.boolean().optional(),
}).refine(atMostOne, NOT_BOTH);
export type LibvirtFields = z.output<typeof fields>;
