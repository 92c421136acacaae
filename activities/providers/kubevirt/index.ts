import { z } from 'zod';
import { credential, DNS_LABEL, mapping, name, size } from '../../../model/fields';
import { LIMITS } from '../../../model/limits';
import { commonSettings, type ProviderType } from '../provider';

const settings = mapping({
  ...commonSettings,
  kubeconfig: credential,
  namespace: z
    .string()
    .regex(new RegExp(`^${DNS_LABEL}$`), "must be a namespace's name")
    .default('default'),
});
export type KubeVirtSettings = z.output<typeof settings>;

const reference = z
  .string()
  .regex(
    new RegExp(String.raw`^(?:${DNS_LABEL}/)?(?!\.)[^/\p{Cc}]{1,253}$`, 'u'),
    'must be a name or namespace/name',
  );

const fields = mapping({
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

function providerType(flavour: 'harvester' | 'kubevirt'): ProviderType<KubeVirtSettings, KubeVirtFields> {
  return {
    settings,
    fields,
    names: { pattern: new RegExp(`^${DNS_LABEL}$`), rule: 'has no dots and at most 63 characters' },
    cloudController: true,
    async open(given, context) {
      const [{ KubeVirtProvider }, { FLAVOURS }] = await Promise.all([
        import('./provider'),
        import('./flavours'),
      ]);
      return new KubeVirtProvider(given, context, FLAVOURS[flavour]);
    },
  };
}

export const harvester = providerType('harvester');
export const kubevirt = providerType('kubevirt');
