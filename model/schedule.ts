// Cron schedules. Their times depend on the computer's time-zone data, so workflow code must not compute them: an
// activity does, and its result goes into the history.
import { Cron } from 'croner';
import { z } from 'zod';

export interface Schedule {
  schedule: string;
  /** The default is UTC. */
  timeZone?: string;
}

/** As in cron, a time of day that daylight saving skips comes at the change, and one that it repeats comes once. */
function cronOf({ schedule, timeZone = 'UTC' }: Schedule): Cron {
  const zone = timeZone === 'UTC' ? { utcOffset: 0 } : { timezone: timeZone };
  return new Cron(schedule, { mode: '5-part', fixedTimeRule: 'no-wildcard', ...zone });
}

/** Like {@link nextTime}, for many calls with one schedule. */
export function timesOf(schedule: Schedule): (now: number) => number {
  const cron = cronOf(schedule);
  return (now) => cron.nextRun(new Date(now))?.getTime() ?? Infinity;
}

/** The first of the schedule's times that is after `now`. */
export const nextTime = (schedule: Schedule, now: number): number => timesOf(schedule)(now);

/** The last of the schedule's times that is not after `now`. */
export function previousTime(schedule: Schedule, now: number): number {
  const nextSecond = new Date(Math.floor(now / 1_000) * 1_000 + 1_000);
  return cronOf(schedule).previousRuns(1, nextSecond)[0]?.getTime() ?? -Infinity;
}

const NOT_A_SCHEDULE =
  "must be a cron schedule of minute, hour, day of the month, month and day of the week, such as '0 2 * * 6'";

function scheduleError(schedule: string): string | undefined {
  if (/^\s*(CRON_)?TZ=/.test(schedule)) return 'must name no time zone. Give that as timeZone';
  // The library would take a text with a colon for a single date.
  if (schedule.includes(':')) return NOT_A_SCHEDULE;
  const checked = Cron.validate(schedule, { mode: '5-part' });
  if (checked.valid) {
    return nextTime({ schedule }, 0) === Infinity ? 'names a day that never comes' : undefined;
  }
  if (!checked.field) return NOT_A_SCHEDULE;
  return `${NOT_A_SCHEDULE}, but its ${checked.field.replace('dayOfWeek', 'day of the week')} is "${checked.value}"`;
}

export const cronSchedule = z
  .string({ error: NOT_A_SCHEDULE })
  .max(200, { error: 'must be at most 200 characters long', abort: true })
  .superRefine((text, context) => {
    const message = scheduleError(text);
    if (message) context.addIssue({ code: 'custom', message, continue: false });
  });

function isKnownZone(timeZone: string): boolean {
  try {
    return Boolean(new Intl.DateTimeFormat('en', { timeZone }));
  } catch {
    return false;
  }
}

const NOT_A_ZONE = 'must be UTC, or a zone of the IANA database such as Europe/Berlin';

/** Abbreviations are refused, because they mislead: `Intl` takes BST for Bangladesh's time. */
export const timeZone = z
  .string({ error: NOT_A_ZONE })
  .regex(/^(UTC|[A-Za-z]{1,20}(\/[\w+-]{1,30}){1,2})$/, { error: NOT_A_ZONE, abort: true })
  .refine(isKnownZone, { error: NOT_A_ZONE, abort: true });
