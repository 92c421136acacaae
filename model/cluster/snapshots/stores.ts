// The entries of the configuration's `snapshotStores`.
import { z } from 'zod';
import { credential, mapping, oneOf } from '../../manifests/fields';

export const folderSettings = mapping({
  type: z.literal('folder'),
  path: z.string().min(1).describe('The folder. All processes must share it.'),
});

export const s3Settings = mapping({
  type: z.literal('s3'),
  endpoint: z
    .url({ protocol: /^https?$/, error: 'must be a URL such as https://s3.example' })
    .refine((url) => !url.includes('@'), 'must hold no password. Give that as accessKey')
    .optional()
    .describe("The server's address. The default is that of AWS."),
  bucket: z
    .string()
    .regex(/^[\w.-]{3,255}$/, 'must be the name of a bucket, without s3:// or a path')
    .describe('A bucket that exists.'),
  prefix: z
    .string()
    .overwrite((text) => text.replace(/^\/+|\/+$/g, ''))
    .regex(/^(\w[\w.-]*(\/\w[\w.-]*)*)?$/, 'must be a path such as backups/etcd')
    .optional()
    .describe("A path in the bucket, below which the clusters' folders go."),
  region: z.string().min(1).default('us-east-1').describe("The bucket's region."),
  pathStyle: z
    .boolean()
    .optional()
    .describe(
      "Puts the bucket's name in the path, and not in the host's name. It is on if there is an endpoint.",
    ),
  profile: z.string().min(1).optional().describe("A profile in the AWS SDK's own files."),
  accessKey: mapping({
    id: credential.describe("The key's ID."),
    secret: credential.describe("The key's secret."),
  })
    .optional()
    .describe("An access key. Without it, the AWS SDK's default chain is used."),
});
export type S3Settings = z.output<typeof s3Settings>;

export const storeSettings = z
  .looseObject({ type: oneOf('folder', 's3') })
  .pipe(z.discriminatedUnion('type', [folderSettings, s3Settings]));
export type StoreSettings = z.output<typeof storeSettings>;
