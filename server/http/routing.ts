import type { IncomingMessage, Server, ServerResponse } from 'node:http';
import type { FastifyBaseLogger, FastifyInstance } from 'fastify';
import type { ZodTypeProvider } from 'fastify-type-provider-zod';
import { z } from 'zod';
import { LIMITS } from '../../model/limits';
import { mapping, name, uid } from '../../model/manifests/fields';

export type Api = FastifyInstance<
  Server,
  IncomingMessage,
  ServerResponse,
  FastifyBaseLogger,
  ZodTypeProvider
>;

export const byName = z.object({ name });

export const flag = z
  .stringbool({ truthy: ['true', '1'], falsy: ['false', '0'], error: 'must be true or false' })
  .optional();

/** The schema of a query string. An unknown parameter is refused, because a misspelt `uid` must not delete another machine. */
export const writeQuery = <Shape extends z.ZodRawShape>(
  shape: Shape,
): z.ZodType<z.output<z.ZodObject<Shape>>> => mapping(shape);

/** The same, but a blank parameter counts as missing. That would not be safe for a `uid` that limits a write. */
export function query<Shape extends z.ZodRawShape>(shape: Shape): z.ZodType<z.output<z.ZodObject<Shape>>> {
  const withoutBlanks = (given: unknown): unknown =>
    Object.fromEntries(Object.entries(given as object).filter(([, value]) => value !== ''));
  return z.preprocess(withoutBlanks, mapping(shape));
}

export function listOf<Item extends z.ZodType>(
  item: Item,
): z.ZodObject<{ items: z.ZodArray<Item>; continue: z.ZodString }> {
  return z.object({ items: z.array(item), continue: z.string().describe('Empty on the last page.') });
}

export const resourceVersion = z
  .string()
  .min(1)
  .optional()
  .describe('Refuse the request if the resource has changed since this version.');

export const onlyUid = uid.optional().describe('Refuse the request unless the resource has this UID.');

export const preconditions = { uid: onlyUid, resourceVersion };

export const maxDestroy = z
  .string()
  .regex(/^\d+$/, 'must be a whole number')
  .transform(Number)
  .optional()
  .describe('Refuse the request if it would destroy more machines than this.');

export const createOnly = flag.describe('Refuse the request if it would change a resource that exists.');

export const keep = flag.describe(
  "Destroy nothing, and only take Tenure's marks off the instances and Nodes.",
);

export const dryRun = flag.describe(
  'Check everything, change nothing, and say in status.preview what would happen.',
);

export const assumePools = z
  .string()
  .optional()
  .describe(
    'For a cluster: the pools, with commas between them, whose windows are about to change too and are not checked.',
  );

export const dryRunOptions = {
  dryRun,
  assumeCluster: flag.describe('In a dry run: do not look for the cluster, which is about to be created.'),
  assumeAddressPools: flag.describe(
    'In a dry run: do not look for address pools, which are about to be created.',
  ),
};

export const pageQuery = {
  labelSelector: z.string().default(''),
  limit: z.coerce
    .number()
    .int()
    .min(1)
    .default(LIMITS.pageSize)
    .describe(`No page has more than ${LIMITS.pageSize}.`)
    .overwrite((limit) => Math.min(limit, LIMITS.pageSize)),
  continue: z.string().optional(),
};
