import { DNS_LABEL, type ProviderType } from '..';
import { fields, type KubeVirtFields, type KubeVirtOptions, options } from './schema';

function providerType(flavour: 'harvester' | 'kubevirt'): ProviderType<KubeVirtOptions, KubeVirtFields> {
  return {
    options,
    instance: fields,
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
