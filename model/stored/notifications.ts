import { z } from 'zod';

/** What a notification is about. Its kind follows from the notification's type. */
const subject = z.object({
  name: z.string(),
  uid: z.string().optional(),
  cluster: z.string().optional(),
  pool: z.string().optional(),
  provider: z.string().optional(),
});
export type Subject = z.output<typeof subject>;

/** The latest failures of a machine, oldest first. */
export const pastFailures = z.array(z.object({ time: z.string(), reason: z.string(), message: z.string() }));

export const failedMachine = z.object({ subject, failures: pastFailures });
export type FailedMachine = z.output<typeof failedMachine>;

const notification = z.object({
  id: z.string(),
  type: z.string(),
  time: z.string(),
  subject,
  message: z.string(),
  reason: z.string().optional(),
  /** The notification of the problem that has passed. */
  resolves: z.object({ id: z.string(), type: z.string() }).optional(),
});
export type Notification = z.output<typeof notification>;

/** What a receiver has been told of one problem, or of one kind of work on one resource. */
const told = z.object({
  type: z.string(),
  subject,
  /** When the machine failed, or when another problem was reported. */
  time: z.string().optional(),
  /** A failure that has passed is remembered until the horizon is beyond this time, so that it is not reported again. */
  passedAt: z.number().optional(),
  /** The revision or the version at which the work last ended. */
  reached: z.string().optional(),
});
export type Told = z.output<typeof told>;

/** The notifications that one look at the records has found, and what they change in the outbox. */
export const notificationBatch = z.object({
  notifications: z.array(notification),
  told: z.record(z.string(), told.nullable()),
  horizon: z.number(),
  /** The notifications in this batch and in all before it. */
  total: z.number(),
});
export type NotificationBatch = z.output<typeof notificationBatch>;

const delivery = z.object({
  /** The number of the first batch that the receiver has not accepted. */
  next: z.number(),
  /** The notifications in the batches before that one. */
  total: z.number(),
  /** When it last accepted a message, and how many had come in a row before that one. */
  last: z.object({ at: z.number(), streak: z.number() }).optional(),
  failing: z.object({ since: z.number(), message: z.string() }).optional(),
});
export type Delivery = z.output<typeof delivery>;

/** What one receiver has been told, and how far the delivery has got. */
export const outbox = z.object({
  name: z.string(),
  /** It keeps its batches apart from those of an earlier receiver with this name. */
  uid: z.string(),
  /** The number of the next batch to be written, and the notifications in those before it. */
  next: z.number(),
  total: z.number(),
  /** Every failure before this time has been found. */
  horizon: z.number(),
  delivery,
  told: z.record(z.string(), told),
  /** After an import: the failures of Deleted machines, whose deletes have stayed behind. */
  imported: z.array(failedMachine).optional(),
});
export type Outbox = z.output<typeof outbox>;
