import { z } from 'zod';
import { credential, duration, endpointSetting, mapping, size, timeoutSetting } from '..';

export const NAME = '[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?';
const PROJECT = '(?:[-a-z0-9.]+:)?[a-z][-a-z0-9]*';

const like = (pattern: string, example: string): z.ZodString =>
  z.string().regex(new RegExp(`^${pattern}$`), `must be ${example}`);

export const options = mapping({
  project: like(PROJECT, "a project's ID").describe("The project's ID."),
  credentials: credential
    .optional()
    .describe(
      "A service account's key, or a federation file. Without it, Google's application default credentials are used.",
    ),
  endpoint: endpointSetting('https://compute.googleapis.com')
    .optional()
    .describe('Another address for the Compute Engine API.'),
  timeout: timeoutSetting,
  readLag: duration('0s', '1h').default('30s').describe('How long a new instance may be missing from reads.'),
});
export type GceOptions = z.output<typeof options>;

export const fields = mapping({
  zone: like('[a-z]+-[a-z0-9]+-[a-z0-9]+', 'a zone such as europe-west1-b').describe(
    'The zone, such as europe-west1-b.',
  ),
  machineType: like(NAME, 'a machine type such as e2-standard-4').describe(
    'The machine type, such as e2-standard-4.',
  ),
  image: like(`(?:${PROJECT}/)?${NAME}`, "an image's name or project/name")
    .optional()
    .describe('An image, as a name or project/name. Give either this or imageFamily.'),
  imageFamily: like(`(?:${PROJECT}/)?${NAME}`, 'a family or project/family, such as debian-cloud/debian-13')
    .optional()
    .describe('An image family, as a name or project/name.'),
  disk: mapping({
    size: size.optional().describe('Its size.'),
    type: like(NAME, 'a disk type such as pd-balanced').optional().describe('Its type, such as pd-balanced.'),
  })
    .optional()
    .describe('The boot disk.'),
  subnetwork: like(`(?:${PROJECT}/)?${NAME}`, "a subnetwork's name or project/name")
    .optional()
    .describe(
      'A subnetwork, as a name, or as project/name in a shared VPC. By default, the instance is on the network named default.',
    ),
  externalAddress: z
    .union([z.boolean(), z.ipv4()], { error: 'must be true, false or a reserved IPv4 address' })
    .optional()
    .describe(
      'Set it to true for an ephemeral address, or to an address that you have reserved, which stays yours. By default, there is none.',
    ),
  serviceAccount: like(String.raw`(?:default|[^\s@]+@[^\s@]+)`, "a service account's email, or default")
    .optional()
    .describe(
      "A service account's email, or the word default. It gets the scope cloud-platform. By default, there is none.",
    ),
  tags: z
    .array(like(NAME, 'a network tag: lower-case letters, digits and "-"'))
    .max(64)
    .optional()
    .describe('Network tags.'),
  spot: z
    .boolean()
    .optional()
    .describe('Creates a spot instance. A reclaimed one is deleted, and fails its machine as InstanceGone.'),
}).refine(({ image, imageFamily }) => !image !== !imageFamily, 'must have either image or imageFamily');
export type GceFields = z.output<typeof fields>;
