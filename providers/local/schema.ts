import { z } from 'zod';
import { duration, mapping, oneOf } from '..';

export const options = mapping({
  capacity: z
    .int()
    .min(0)
    .optional()
    .describe('The most instances. Beyond them, a create finds no room. By default, there is no limit.'),
});
export type LocalOptions = z.output<typeof options>;

export const fields = mapping({
  bootDelay: duration('0s', '24h').default('0s').describe('How long the instance takes to start.'),
  shutdownDelay: duration('0s', '24h').default('0s').describe('How long the instance takes to stop.'),
  network: oneOf('dhcp', 'none').default('dhcp').describe('With none, the instance never gets an address.'),
});
export type LocalFields = z.output<typeof fields>;
