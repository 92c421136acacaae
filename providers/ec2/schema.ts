import { z } from 'zod';
import { credential, duration, endpointSetting, mapping, oneOf, size, timeoutSetting } from '..';

export const options = mapping({
  region: z
    .string()
    .regex(/^[a-z]+(-[a-z0-9]+)+$/, 'must be a region such as eu-west-1')
    .describe('The region, such as eu-west-1.'),
  endpoint: endpointSetting('https://ec2.eu-west-1.amazonaws.com')
    .optional()
    .describe('Another address for EC2. It is also used for STS, unless stsEndpoint is set.'),
  stsEndpoint: endpointSetting('https://sts.eu-west-1.amazonaws.com')
    .optional()
    .describe('Another address for STS.'),
  profile: z.string().min(1).optional().describe("A profile from the AWS SDK's configuration files."),
  accessKey: mapping({
    id: credential.describe("The key's ID."),
    secret: credential.describe("The key's secret."),
  })
    .optional()
    .describe("An access key. Without it, credentials come from the AWS SDK's default chain."),
  timeout: timeoutSetting,
  readLag: duration('0s', '1h').default('2m').describe('How long a new instance may be missing from reads.'),
});
export type Ec2Options = z.output<typeof options>;

const id = (prefix: string): z.ZodString =>
  z
    .string()
    .regex(new RegExp(`^${prefix}-[0-9a-f]{8,17}$`), `must be an ID such as ${prefix}-0123456789abcdef0`);

const tagKey = z
  .string()
  .min(1)
  .max(128)
  .refine((key) => !/^(aws:|tenure\/|name$)/i.test(key), 'is a tag that AWS or Tenure sets');

export const fields = mapping({
  image: id('ami').describe('The ID of an AMI.'),
  type: z
    .string()
    .regex(/^[a-z][-a-z0-9]*\.[-a-z0-9]+$/, 'must be an instance type such as m7i.large')
    .describe('The instance type.'),
  subnet: id('subnet').optional().describe('The ID of a subnet. The default is a subnet of the default VPC.'),
  securityGroups: z
    .array(id('sg'))
    .min(1)
    .max(16)
    .optional()
    .describe('The IDs of security groups. The default is that of the VPC.'),
  publicAddress: z
    .boolean()
    .optional()
    .describe('Whether the instance gets a public address. By default, the subnet decides.'),
  key: z.string().min(1).max(255).optional().describe('The name of a key pair.'),
  instanceProfile: z.string().min(1).max(2048).optional().describe('The name or ARN of an instance profile.'),
  rootVolume: mapping({
    size: size.optional().describe('Its size.'),
    type: oneOf('gp3', 'gp2', 'io1', 'io2', 'standard').optional().describe('Its volume type.'),
    iops: z.int().positive().optional().describe('Its provisioned IOPS.'),
    throughput: z.int().positive().optional().describe('Its throughput in MiB/s.'),
    encrypted: z.boolean().optional().describe('Whether it is encrypted.'),
    kmsKey: z.string().min(1).optional().describe('The KMS key that encrypts it.'),
  })
    .optional()
    .describe("Settings that replace those of the image's root volume."),
  tags: z
    .record(tagKey, z.string().max(256))
    .refine((tags) => Object.keys(tags).length <= 40, 'must be at most 40 tags')
    .optional()
    .describe('At most 40 more tags.'),
  spot: z
    .boolean()
    .optional()
    .describe('Makes a one-time spot request. A reclaimed instance fails its machine as InstanceGone.'),
});
export type Ec2Fields = z.output<typeof fields>;

export const USER_DATA_BYTES = 16 * 1024;
