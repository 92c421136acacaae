import { z } from 'zod';
import { receiverStatus, receiverWarnings } from '../notifications/schema';
import type { Pause } from '../stored/installation';
import { configurationProblems, configurationStatus } from './configuration';
import { whyAssumedPaused } from './pause';

export const recordDifference = z.object({
  kind: z.enum(['provider', 'pool', 'machine', 'orphan', 'host']),
  name: z.string(),
  message: z.string().describe('What differs, and what to do about it.'),
});
export type Difference = z.output<typeof recordDifference>;

export const installationStatus = z.object({
  tag: z.string().describe('The tag on its instances.'),
  paused: z.boolean().describe('While it is paused, Tenure decides nothing by itself.'),
  reason: z.string().describe('Why it is paused. It is empty otherwise.'),
  differences: z
    .array(recordDifference)
    .describe('While it is paused after a restore: where the records and the platforms differ now.'),
  warnings: z
    .array(z.string())
    .describe("While it has no machines: the providers whose instances have another installation's tag."),
  notifications: z
    .array(receiverStatus)
    .optional()
    .describe('The receivers of notifications, if there are any. A confined token does not get them.'),
  configuration: configurationStatus
    .optional()
    .describe(
      'How far the API process that answers has taken up its file. A confined token does not get it.',
    ),
});
export type InstallationStatus = z.output<typeof installationStatus>;

/** All that the CLI and the dashboard warn of. */
export function warningsIn({ configuration, notifications, warnings }: InstallationStatus): string[] {
  return [
    ...(configuration ? configurationProblems(configuration) : []),
    ...receiverWarnings(notifications),
    ...warnings,
  ];
}

export function reasonFor({ requested, restore, unreadable }: Pause, differences: Difference[]): string {
  if (unreadable) return whyAssumedPaused(unreadable);
  const asked = requested ? `It was paused by ${requested.by} at ${requested.time}.` : '';
  if (!restore) return asked;
  const restored = `${asked} Its records were restored at ${restore.time}`.trim();
  if (differences.some(({ kind }) => kind !== 'provider')) {
    return `${restored}, and differ from the platforms. Settle each difference, and then run tenure resume.`;
  }
  if (!requested && !restore.differs) {
    return `${restored}. It goes on by itself once it has read every platform, if they agree with the records.`;
  }
  return differences.length > 0
    ? `${restored}, and cannot be compared with every platform.`
    : `${restored}, and agree with the platforms now. Run tenure resume.`;
}
