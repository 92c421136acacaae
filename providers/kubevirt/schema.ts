import { z } from 'zod';
import { credential, DNS_LABEL, LIMITS, mapping, name, size } from '..';

export const options = mapping({
  kubeconfig: credential,
  namespace: z
    .string()
    .regex(new RegExp(`^${DNS_LABEL}$`), "must be a namespace's name")
    .default('default'),
});
export type KubeVirtOptions = z.output<typeof options>;

const reference = z
  .string()
  .regex(
    new RegExp(String.raw`^(?:${DNS_LABEL}/)?(?!\.)[^/\p{Cc}]{1,253}$`, 'u'),
    'must be a name or namespace/name',
  );

export const fields = mapping({
  image: reference,
  cpu: z.int().min(1).max(1024).default(2),
  memory: size.default('4Gi'),
  diskSize: size.default('40Gi'),
  storageClass: name.optional(),
  disks: z
    .array(mapping({ size, storageClass: name.optional() }))
    .max(16)
    .default([]),
  networks: z.array(reference).min(1).max(16).optional(),
  networkData: z.string().min(1).max(LIMITS.userDataBytes).optional(),
  efi: z.boolean().optional(),
});
export type KubeVirtFields = z.output<typeof fields>;
