// Maintenance windows. Like any schedule, they are never evaluated in workflow code.
import { z } from 'zod';
import { milliseconds } from './duration';
import { LIMITS } from './limits';
import { duration, mapping, timestamp } from './manifests/fields';
import { cronSchedule, timesOf, timeZone } from './schedule';

export const windows = z
  .array(
    mapping({
      schedule: cronSchedule.describe("When it opens, as a cron schedule such as '0 2 * * 6'."),
      duration: duration('1s', '31d').describe('How long it stays open.'),
      timeZone: timeZone.optional().describe('Such as Europe/Berlin. The default is UTC.'),
    }),
  )
  .max(LIMITS.windows, `must be at most ${LIMITS.windows} windows`)
  .optional();
export type Windows = z.output<typeof windows>;

export const windowWait = z
  .object({
    opensAt: timestamp.optional().describe('It is missing if no window is known to come.'),
    isIdle: z.boolean().describe('Whether all else is done, so that only the window is waited for.'),
  })
  .describe('Set while something waits for a maintenance window.');
export type WindowWait = z.output<typeof windowWait>;

/** A time in which a disruption may begin. Another may follow it without a gap. */
export interface Opening {
  opensAt: number;
  closesAt: number;
}

/** Two daily schedules take two steps a day, so this reaches past both changes of daylight saving. */
const SEARCH = { steps: 800, forMs: milliseconds('3000d') };

/** Returns a function that finds the window which is open at a time, or else the next. */
function finderOf(given: NonNullable<Windows>): (time: number) => Opening {
  const all = given.map((window) => ({ after: timesOf(window), lastsMs: milliseconds(window.duration) }));
  return (time) =>
    all
      .map(({ after, lastsMs }) => {
        const opensAt = after(time - lastsMs);
        return { opensAt, closesAt: opensAt + lastsMs };
      })
      .reduce((first, each) => (each.opensAt < first.opensAt ? each : first));
}

/**
 * The present or next time in which each of the lists has a window open. A list without windows is always open. Returns
 * nothing if the lists never meet.
 */
export function nextOpening(lists: Windows[], now: number): Opening | undefined {
  const finders = lists.flatMap((list) => (list?.length ? finderOf(list) : []));
  for (let step = 0, time = now; step < SEARCH.steps && time < now + SEARCH.forMs; step++) {
    const openings = finders.map((find) => find(time));
    const opensAt = Math.max(0, ...openings.map((each) => each.opensAt));
    const closesAt = Math.min(Infinity, ...openings.map((each) => each.closesAt));
    if (opensAt < closesAt) return { opensAt, closesAt };
    time = opensAt;
  }
  return undefined;
}

/** Says until when a disruption has to wait, unless it may begin now. */
export function closedUntil(lists: Windows[], now: number): Pick<WindowWait, 'opensAt'> | undefined {
  const opening = nextOpening(lists, now);
  if (!opening) return {};
  return opening.opensAt > now ? { opensAt: new Date(opening.opensAt).toISOString() } : undefined;
}

export const neverMeets = (other: string): string =>
  `never meet the windows of ${other}, so nothing could ever be rolled out. Let them overlap, or leave one list out`;
