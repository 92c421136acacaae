import type { ProviderType } from '..';
import { fields, type LocalFields } from './schema';

export const local: ProviderType<unknown, LocalFields> = {
  instance: fields,
  watchInterval: '2s',
  open: async (_, context) => new (await import('./provider')).LocalProvider(context),
};
