import { z } from 'zod';

export const installation = z.object({
  /** The tag on its instances. */
  id: z.string(),
  /** Tenure runs only on an `active` one. An `exported` one has been handed over, and an `importing` one is not whole. */
  state: z.enum(['active', 'exported', 'importing']),
  /** Identifies the file that it was imported from. */
  source: z.string().optional(),
  /** On the embedded server: the marks that its data folder may have, and when its database file was made. */
  lastStart: z.object({ marks: z.array(z.string()), databaseBornAt: z.number().optional() }).optional(),
});
export type Installation = z.output<typeof installation>;

const restore = z.object({
  /** When the records came back. Whatever was asked for before then was asked for in another world. */
  time: z.string(),
  /** The records are of an export, which has stopped their installation, so no work has gone on without them. */
  isExport: z.boolean().optional(),
  /** Set once a comparison has found a difference. Only a person ends the pause after that. */
  differs: z.boolean().optional(),
});
export type Restore = z.output<typeof restore>;

/** Why the installation is paused, as its workflow stores it. It has at least one of the two reasons. */
export const pause = z.object({
  requested: z.object({ by: z.string(), time: z.string() }).optional(),
  restore: restore.optional(),
});
export type Pause = z.output<typeof pause> & {
  /** Why the stored pause cannot be read, if this one stands in for it. It is never stored. */
  unreadable?: string;
};

/** The memo of the pause's workflow. Each run hands the time of the last restore on to the next. */
export const pauseState = z.object({ pause: pause.optional(), restoredAt: z.string().optional() });
export type PauseState = z.output<typeof pauseState>;

/** A payload with its bytes in base64, which is how Temporal writes one in JSON. */
export const jsonPayload = z.object({
  metadata: z.record(z.string(), z.string()),
  data: z.string().nullish(),
});
export type JsonPayload = z.output<typeof jsonPayload>;
