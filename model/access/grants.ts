// The rights that the configuration gives to a token, or to those whose claims match a grant.
import { z } from 'zod';
import { mapping, name, oneOf } from '../manifests/fields';
import { ACCESS_ROLES, type Caller } from './caller';
import type { Quota } from './quota-schema';
import { isConfined, type Scope } from './scope';

const names = (description: string): z.ZodOptional<z.ZodArray<typeof name>> =>
  z.array(name).optional().describe(description);

export const rightsFields = {
  role: oneOf(...ACCESS_ROLES).describe('What it may do.'),
  clusters: names('Confines it to these clusters.'),
  providers: names('Confines it to these providers.'),
  secrets: z
    .array(z.string().regex(/^[\w.-]+\*?$/, "must be a secret's name, or the start of one and a *"))
    .optional()
    .describe('If it is confined: the secrets that its manifests may name.'),
  addressPools: names('If it is confined: the address pools that they may name.'),
  identities: z
    .array(z.string().regex(/^([^\s*]+\*?|\*)$/, "must be an identity's name, or the start of one and a *"))
    .optional()
    .describe('If it is confined: the cloud identities that they may name.'),
  quota: mapping({
    machines: z
      .int()
      .min(0, 'must be at least 0')
      .describe('How many machines there may be within its clusters and providers.'),
  })
    .optional()
    .describe('Limits what it, and the autoscaler, can add.'),
};
export type RightsSettings = z.output<z.ZodObject<typeof rightsFields>>;

export const listsNeedAScope = [
  ({ clusters, providers, secrets, addressPools, identities }: Scope): boolean =>
    Boolean(clusters ?? providers ?? !(secrets ?? addressPools ?? identities)),
  'can have secrets, addressPools and identities only with clusters or providers, without which it is not confined',
] as const;

export interface Rights extends Pick<Caller, 'role'>, Scope {
  quotas?: Quota[];
}

/** `of` names the token or the grant in a refusal. */
export function rightsOf(of: string, settings: RightsSettings): Rights {
  const { role, clusters, providers, secrets, addressPools, identities, quota } = settings;
  const quotas = quota && [{ of, ...quota, clusters, providers }];
  return { role, clusters, providers, secrets, addressPools, identities, quotas };
}

/**
 * The rights of someone who matches several grants. Only those with the highest role count. They add up for as long as
 * that gives no cluster on a provider which none of them gives, and each keeps its own quota.
 */
export function combined(all: Rights[]): Rights | undefined {
  const role = ACCESS_ROLES.find((each) => all.some((rights) => rights.role === each));
  const highest = all.filter((each) => each.role === role);
  const [first, ...others] = highest;
  return highest.find((each) => !isConfined(each)) ?? (first && others.reduce(widened, first));
}

function widened(sum: Rights, next: Rights): Rights {
  const isSame = (list: 'clusters' | 'providers'): boolean =>
    JSON.stringify(sum[list]?.toSorted()) === JSON.stringify(next[list]?.toSorted());
  if (!isSame('clusters') && !isSame('providers')) return sum;
  const both = <Item>(one: Item[] = [], other: Item[] = []): Item[] => [...new Set([...one, ...other])];
  // Without a list of clusters or providers there is no limit. Without one of the others there is nothing.
  return {
    role: sum.role,
    clusters: sum.clusters && next.clusters && both(sum.clusters, next.clusters),
    providers: sum.providers && next.providers && both(sum.providers, next.providers),
    secrets: both(sum.secrets, next.secrets),
    addressPools: both(sum.addressPools, next.addressPools),
    identities: both(sum.identities, next.identities),
    quotas: both(sum.quotas, next.quotas),
  };
}
