import type { z } from 'zod';
import { duration, mapping, oneOf } from '..';

export const fields = mapping({
  bootDelay: duration('0s', '24h').default('0s'),
  shutdownDelay: duration('0s', '24h').default('0s'),
  network: oneOf('dhcp', 'none').default('dhcp'),
});
export type LocalFields = z.output<typeof fields>;
