import type { ProviderType } from '..';
import { fields, type OpenNebulaFields, type OpenNebulaOptions, options } from './schema';

export const opennebula: ProviderType<OpenNebulaOptions, OpenNebulaFields> = {
  options,
  instance: fields,
  staticAddresses: true,
  open: async (given, context) => new (await import('./provider')).OpenNebulaProvider(given, context),
};
