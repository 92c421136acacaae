// The messages that receivers get.
import type { Notification } from '../stored/notifications';
import { count, printable, shortened, someOf } from '../text';
import { kindOf, wordsFor } from './types';

/** Such as `machine/web-1`. */
export const subjectOf = ({ type, subject }: Pick<Notification, 'type' | 'subject'>): string =>
  `${kindOf(type)}/${subject.name}`;

/** A CloudEvent 1.0 in the structured mode of its HTTP binding. */
export function cloudEvent(notification: Notification, installation: string): object {
  const { id, type, time, subject, message, reason, resolves } = notification;
  return {
    specversion: '1.0',
    id,
    source: `/tenure/${installation}`,
    type,
    subject: subjectOf(notification),
    time,
    datacontenttype: 'application/json',
    data: { kind: kindOf(type), ...subject, reason, message, resolves },
  };
}

/** Up to this many notifications each get a line of their own. */
const MOST_LINES = 10;
const LINE_LENGTH = 400;

/** One message for any number of notifications. Without markup, no text in it can mention anybody or hide a link. */
export function slackMessage(notifications: Notification[]): object {
  const lines = notifications.length <= MOST_LINES ? notifications.map(lineFor) : summaryOf(notifications);
  const text = lines
    .map((line) => shortened(printable(line), LINE_LENGTH))
    .join('\n')
    .replaceAll('&', '&amp;')
    .replaceAll('<', '&lt;')
    .replaceAll('>', '&gt;');
  return { text, mrkdwn: false, unfurl_links: false, unfurl_media: false };
}

const causeOf = ({ reason, message }: Notification): string => (reason ? `${reason}: ${message}` : message);

function lineFor(notification: Notification): string {
  const { type, subject } = notification;
  const place = subject.cluster && kindOf(type) !== 'cluster' ? ` in ${subject.cluster}` : '';
  return `${subjectOf(notification)}${place} ${wordsFor(type)}. ${causeOf(notification)}`;
}

/** A line for each type. They are in the order of their last notifications, so that the latest news comes last. */
function summaryOf(notifications: Notification[]): string[] {
  const byType = new Map<string, Notification[]>();
  for (const notification of notifications) {
    const group = byType.get(notification.type) ?? [];
    group.push(notification);
    byType.delete(notification.type);
    byType.set(notification.type, group);
  }
  return [...byType].map(([type, group]) => {
    const latest = group.at(-1)!;
    if (group.length === 1) return lineFor(latest);
    const names = [...new Set(group.map(({ subject }) => subject.name))];
    const example = latest.resolves ? '' : ` The latest: ${causeOf(latest)}`;
    return `${count(names.length, kindOf(type))} ${wordsFor(type)}: ${someOf(names, 3)}.${example}`;
  });
}
