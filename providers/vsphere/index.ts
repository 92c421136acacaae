import type { ProviderType } from '..';
import { fields, options, type VSphereFields, type VSphereOptions } from './schema';

export const vsphere: ProviderType<VSphereOptions, VSphereFields> = {
  options,
  instance: fields,
  names: { pattern: /^.{1,80}$/, rule: 'has at most 80 characters' },
  cloudController: true,
  staticAddresses: true,
  checkInstance: (_, { networkData }, { hasStaticAddress }) =>
    hasStaticAddress && networkData ? 'cannot have networkData with an addressPool' : undefined,
  open: async (given, context) => new (await import('./provider')).VSphereProvider(given, context),
};
