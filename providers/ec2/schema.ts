import { z } from 'zod';
import { credential, duration, endpointSetting, mapping, oneOf, size, timeoutSetting } from '..';

export const options = mapping({
  region: z.string().regex(/^[a-z]+(-[a-z0-9]+)+$/, 'must be a region such as eu-west-1'),
  endpoint: endpointSetting('https://ec2.eu-west-1.amazonaws.com').optional(),
  stsEndpoint: endpointSetting('https://sts.eu-west-1.amazonaws.com').optional(),
  profile: z.string().min(1).optional(),
  accessKey: mapping({ id: credential, secret: credential }).optional(),
  timeout: timeoutSetting,
  readLag: duration('0s', '1h').default('2m'),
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
  image: id('ami'),
  type: z.string().regex(/^[a-z][-a-z0-9]*\.[-a-z0-9]+$/, 'must be an instance type such as m7i.large'),
  subnet: id('subnet').optional(),
  securityGroups: z.array(id('sg')).min(1).max(16).optional(),
  publicAddress: z.boolean().optional(),
  key: z.string().min(1).max(255).optional(),
  instanceProfile: z.string().min(1).max(2048).optional(),
  rootVolume: mapping({
    size: size.optional(),
    type: oneOf('gp3', 'gp2', 'io1', 'io2', 'standard').optional(),
    iops: z.int().positive().optional(),
    throughput: z.int().positive().optional(),
    encrypted: z.boolean().optional(),
    kmsKey: z.string().min(1).optional(),
  }).optional(),
  tags: z
    .record(tagKey, z.string().max(256))
    .refine((tags) => Object.keys(tags).length <= 40, 'must be at most 40 tags')
    .optional(),
  spot: z.boolean().optional(),
});
export type Ec2Fields = z.output<typeof fields>;

export const USER_DATA_BYTES = 16 * 1024;
