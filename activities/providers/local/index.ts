import type { z } from 'zod';
import { duration, mapping, oneOf } from '../../../model/fields';
import { commonSettings, type ProviderType } from '../provider';

const settings = mapping({ ...commonSettings, watchInterval: duration('100ms', '1h').default('2s') });

const fields = mapping({
  bootDelay: duration('0s', '24h').default('0s'),
  shutdownDelay: duration('0s', '24h').default('0s'),
  network: oneOf('dhcp', 'none').default('dhcp'),
});
export type LocalFields = z.output<typeof fields>;

export const local: ProviderType<z.output<typeof settings>, LocalFields> = {
  settings,
  fields,
  open: async (_, context) => new (await import('./provider')).LocalProvider(context),
};
