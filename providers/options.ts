// Schemas for options that several providers have.
import { z } from 'zod';
import { credential, duration } from '../model/fields';

/** For one call to the platform. */
export const timeoutSetting = duration('100ms', '5m').default('30s');

export function endpointSetting(example: string): z.ZodType<string> {
  return z
    .url({ protocol: /^https?$/, error: `must be a URL such as ${example}`, abort: true })
    .refine(
      (url) => !new URL(url).username && !new URL(url).password,
      'must hold no credentials; they have settings of their own',
    );
}

/** For a platform on the operator's premises. */
export const tlsSettings = { ca: credential.optional(), insecureSkipTlsVerify: z.boolean().default(false) };
