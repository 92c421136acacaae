// A receiver of notifications, as the configuration names it and as the API shows it.
import { z } from 'zod';
import { credential, mapping, name, oneOf, timestamp } from '../manifests/fields';
import { count } from '../text';
import { matchesType, NOTIFICATION_TYPES, PROBLEMS, resolutionOf } from './types';

export const webhookUrl = z.url({
  protocol: /^https?$/,
  error: 'must be a URL that starts with https:// or http://',
});

const typePattern = z
  .string()
  .toLowerCase()
  .refine(
    (pattern) => NOTIFICATION_TYPES.some((type) => matchesType(pattern, type)),
    `must be the start of a type and a *, or one of ${NOTIFICATION_TYPES.join(', ')}`,
  );

/** A receiver is told that a problem has passed only if it was told of that problem. */
function hasProblemForEachResolution(patterns: string[]): boolean {
  const isChosen = (type: string): boolean => patterns.some((pattern) => matchesType(pattern, type));
  const problems = Object.keys(PROBLEMS);
  const resolvable = problems.filter(isChosen).map(resolutionOf);
  return problems.map(resolutionOf).every((type) => !isChosen(type) || resolvable.includes(type));
}

export const receiverSettings = mapping({
  url: z
    .union([webhookUrl, credential], {
      error: 'must be an https:// or http:// URL, or { env: NAME }, { file: PATH } or { secret: NAME }',
    })
    .describe("Where Tenure posts, as a URL or a credential. Slack's URLs are secrets."),
  secret: credential
    .optional()
    .describe('The key that signs each message: base64, with or without whsec_ in front.'),
  format: oneOf('json', 'slack')
    .default('json')
    .describe('With json, each notification is one CloudEvent. With slack, many share a message.'),
  on: z
    .array(typePattern)
    .min(1, 'must have a type; leave it out to get all')
    .refine(hasProblemForEachResolution, 'has a resolved type without any problem of that kind')
    .optional()
    .describe('Only these types, such as tenure.machine.failed or tenure.cluster.*.'),
  clusters: z
    .array(name)
    .min(1, 'must have a cluster; leave it out to get all')
    .optional()
    .describe('Only what concerns these clusters, their pools and their machines.'),
});
export type ReceiverSettings = z.output<typeof receiverSettings>;

export function isWanted({ on, clusters }: ReceiverSettings, type: string, cluster?: string): boolean {
  return (
    (on?.some((pattern) => matchesType(pattern, type)) ?? true) && (clusters?.includes(cluster ?? '') ?? true)
  );
}

export const receiverStatus = z.object({
  name: z.string(),
  state: z.enum(['Ready', 'Failing']).describe('Failing while the next message cannot be delivered.'),
  waiting: z.int().describe('The notifications that it has not accepted yet.'),
  deliveredAt: timestamp.optional().describe('When it last accepted one.'),
  failingSince: timestamp.optional(),
  message: z.string().describe('Why it is failing. It is empty otherwise.'),
});
export type ReceiverStatus = z.output<typeof receiverStatus>;

export const outageSentence = ({ failingSince, waiting, message }: ReceiverStatus): string =>
  `has been failing since ${failingSince}, with ${count(waiting, 'notification')} waiting. ${message}`;

export function receiverWarnings(receivers: ReceiverStatus[] = []): string[] {
  return receivers
    .filter(({ state }) => state === 'Failing')
    .map((status) => `The receiver ${status.name} ${outageSentence(status)}`);
}
