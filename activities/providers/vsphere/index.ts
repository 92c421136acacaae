import { z } from 'zod';
import { credential, mapping, size } from '../../../model/fields';
import { LIMITS } from '../../../model/limits';
import { commonSettings, endpointSetting, type ProviderType, timeoutSetting, tlsSettings } from '../provider';

const settings = mapping({
  ...commonSettings,
  ...tlsSettings,
  endpoint: endpointSetting('https://vcenter.example/sdk').transform((url) =>
    new URL(url).pathname === '/' ? new URL('/sdk', url).href : url,
  ),
  user: z.union([z.string().min(1), credential], {
    error: 'must be a user name, or { env: NAME }, { file: PATH } or { secret: NAME }',
  }),
  password: credential,
  timeout: timeoutSetting,
});
export type VSphereSettings = z.output<typeof settings>;

const reference = z.string().regex(/^\P{Cc}{1,1024}$/u, 'must be a name or an inventory path');

const fields = mapping({
  template: reference,
  datacenter: reference.optional(),
  folder: reference.optional(),
  resourcePool: reference.optional(),
  datastore: reference.optional(),
  networks: z.array(reference).min(1).max(10).optional(),
  networkData: z.string().min(1).max(LIMITS.userDataBytes).optional(),
  cpu: z.int().min(1).max(1024).optional(),
  memory: size.optional(),
  diskSize: size.optional(),
});
export type VSphereFields = z.output<typeof fields>;

export const vsphere: ProviderType<VSphereSettings, VSphereFields> = {
  settings,
  fields,
  names: { pattern: /^.{1,80}$/, rule: 'has at most 80 characters' },
  cloudController: true,
  open: async (given, context) => new (await import('./provider')).VSphereProvider(given, context),
};
