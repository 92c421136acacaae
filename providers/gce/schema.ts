import { z } from 'zod';
import { credential, duration, endpointSetting, mapping, size, timeoutSetting } from '..';

export const NAME = '[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?';
const PROJECT = '(?:[-a-z0-9.]+:)?[a-z][-a-z0-9]*';

const like = (pattern: string, example: string): z.ZodString =>
  z.string().regex(new RegExp(`^${pattern}$`), `must be ${example}`);

export const options = mapping({
  project: like(PROJECT, "a project's ID"),
  credentials: credential.optional(),
  endpoint: endpointSetting('https://compute.googleapis.com').optional(),
  timeout: timeoutSetting,
  readLag: duration('0s', '1h').default('30s'),
});
export type GceOptions = z.output<typeof options>;

export const fields = mapping({
  zone: like('[a-z]+-[a-z0-9]+-[a-z0-9]+', 'a zone such as europe-west1-b'),
  machineType: like(NAME, 'a machine type such as e2-standard-4'),
  image: like(`(?:${PROJECT}/)?${NAME}`, "an image's name or project/name").optional(),
  imageFamily: like(
    `(?:${PROJECT}/)?${NAME}`,
    'a family or project/family, such as debian-cloud/debian-13',
  ).optional(),
  disk: mapping({
    size: size.optional(),
    type: like(NAME, 'a disk type such as pd-balanced').optional(),
  }).optional(),
  subnetwork: like(`(?:${PROJECT}/)?${NAME}`, "a subnetwork's name or project/name").optional(),
  externalAddress: z
    .union([z.boolean(), z.ipv4()], { error: 'must be true, false or a reserved IPv4 address' })
    .optional(),
  serviceAccount: like(
    String.raw`(?:default|[^\s@]+@[^\s@]+)`,
    "a service account's email, or default",
  ).optional(),
  tags: z.array(like(NAME, 'a network tag: lower-case letters, digits and "-"')).max(64).optional(),
  spot: z.boolean().optional(),
}).refine(({ image, imageFamily }) => !image !== !imageFamily, 'must have either image or imageFamily');
export type GceFields = z.output<typeof fields>;
