import { z } from 'zod';
import { credential, endpointSetting, LIMITS, mapping, size, timeoutSetting, tlsSettings } from '..';

export const options = mapping({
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
export type VSphereOptions = z.output<typeof options>;

const reference = z.string().regex(/^\P{Cc}{1,1024}$/u, 'must be a name or an inventory path');

export const fields = mapping({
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
