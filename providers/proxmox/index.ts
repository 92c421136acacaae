import type { ProviderType } from '..';
import { fields, options, type ProxmoxFields, type ProxmoxOptions } from './schema';

export const proxmox: ProviderType<ProxmoxOptions, ProxmoxFields> = {
  options,
  instance: fields,
  // The name is a part of a file's name.
  names: { pattern: /^.{1,128}$/, rule: 'has at most 128 characters' },
  cloudController: true,
  staticAddresses: true,
  // Its create clones nothing but a template, which is never a machine.
  touches: () => ({}),
  open: async (given, context) => new (await import('./provider')).ProxmoxProvider(given, context),
};
