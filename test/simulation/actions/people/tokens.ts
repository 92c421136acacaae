// Who has which token, and who makes the next request.
import { secretsOf } from '../../../../model/cluster/schema';
import { TenureError } from '../../../../model/problem';
import { kernel, SECOND } from '../../kernel';
import { ADMIN_TOKEN } from '../../service';
import type { World } from '../../world';
import type { Person } from '../../world/people';
import type { Turn } from '../action';
import { addressPoolsOf, USER_DATA_SECRET } from './manifests';

const ATTEMPTS = 12;
export const WITH_QUOTA = 'thrifty';

/** Call it once the platforms and the clusters are there, and before Tenure starts. */
export function addTokens(world: World) {
  const random = world.random.fork('tokens');
  const add = (name: string, rights?: Omit<Person, 'name' | 'token' | 'tenure'>) => {
    const token = name === 'admin' ? ADMIN_TOKEN : `token-of-${name}`;
    world.people.all.push({ name, token, tenure: world.tenure.client(token), ...rights });
    if (!rights || name === 'admin') return;
    world.writeSecret(`token-of-${name}`, token);
    world.config.tokens[name] = { token: { secret: `token-of-${name}` }, ...rights };
  };
  const platform = random.weighted([...world.platforms.values()], ({ weight }) => weight)!;
  const cluster = random.pick([...world.clusters.values()]);
  const secrets = cluster ? secretsOf(cluster.manifest.spec as never).map(([, { secret }]) => secret) : [];
  const addressPools = addressPoolsOf(platform).slice(0, 1);

  add('admin', { role: 'admin' });
  add('ci', { role: 'admin' });
  add('oncall', { role: 'operator' });
  add('support', { role: 'read-only' });
  add('cluster-team', { role: 'admin', clusters: [cluster?.name ?? 'prod'], secrets, addressPools });
  add('provider-team', { role: 'admin', providers: [platform.name], secrets: [USER_DATA_SECRET] });
  add('stranger');
  add(WITH_QUOTA, { role: 'admin', quota: { machines: random.between(6, 16) * world.people.poolFactor } });
}

/** How often each makes a request, by the least role that it needs. Most requests are to be carried out. */
const SHARES: Record<string, Record<string, number>> = {
  admin: { admin: 60, ci: 26, oncall: 1.5, support: 1.5, 'cluster-team': 5, 'provider-team': 5, stranger: 1 },
  operator: { admin: 30, ci: 10, oncall: 45, support: 2, 'cluster-team': 6, 'provider-team': 6, stranger: 1 },
  reader: { admin: 20, ci: 5, oncall: 10, support: 20, 'cluster-team': 20, 'provider-team': 20, stranger: 3 },
};

const SHARE_WITH_QUOTA = 5;

export const somebody = ({ world, random }: Turn, least: 'admin' | 'operator' | 'reader' = 'admin') =>
  random.weighted(world.people.all, ({ name, quota }) => (quota ? SHARE_WITH_QUOTA : SHARES[least]![name]!))!;

export const personWithQuota = (world: World) => world.people.all.find(({ quota }) => quota)!;

export const adminOf = (world: World) => world.people.all[0]!;

/** Repeats a request that has got a 503, as the docs say. The earlier ones may have been carried out all the same. */
export async function persist<Result>({ random }: Pick<Turn, 'random'>, request: () => Promise<Result>) {
  const attempts = random.chance(0.2) ? 1 : ATTEMPTS;
  for (let attempt = 1; ; attempt++, await kernel.sleep(random.spread(50, 5 * SECOND))) {
    try {
      return await request();
    } catch (error) {
      if (!(error instanceof TenureError) || error.status !== 503 || attempt === attempts) throw error;
    }
  }
}

/** For one of several requests: tells of a refusal, and returns nothing in that case. */
export async function tolerating<Result>(world: World, request: Promise<Result>, ...subjects: string[]) {
  try {
    return await request;
  } catch (error) {
    if (!(error instanceof TenureError)) throw error;
    world.tell(`a request gets ${error.status}: ${error.message}`, ...subjects);
    return undefined;
  }
}

/** Names the options of a request, for the story. */
export function withOptions(options: object) {
  const given = Object.entries(options).filter(([, value]) => value !== undefined && value !== false);
  const words = given.map(([name, value]) =>
    value === true ? name : `${name} ${String(value).slice(0, 12)}`,
  );
  return words.length > 0 ? ` with ${words.join(', ')}` : '';
}
