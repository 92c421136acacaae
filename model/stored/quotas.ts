import { z } from 'zod';
import { place } from './events';

/** A recent request of someone who has a quota. */
export const reservation = z.object({
  id: z.string(),
  kind: z.enum(['pool', 'machine']),
  name: z.string(),
  /** Set for a machine. */
  uid: z.string().optional(),
  place,
  /** The replicas of the pool, or 1. */
  machines: z.number(),
  at: z.number(),
  /** It has been answered, so it only says which record to read, because a list may not show the change yet. */
  isSettled: z.boolean().optional(),
});
export type Reservation = z.output<typeof reservation>;
