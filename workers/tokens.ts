import { isDeepStrictEqual } from 'node:util';
import type { Clock } from '../io/clock';
import { nameOf } from '../io/secrets';
import { rightsOf } from '../model/access/grants';
import { grantsIn, rightsOfGrant } from '../model/access/oidc';
import type { Quota } from '../model/access/quota-schema';
import { isConfined } from '../model/access/scope';
import type { Credential } from '../model/manifests/fields';
import { TenureError } from '../model/problem';
import { Access, type Grant } from '../server/access';
import type { Sessions } from '../server/access/oidc/sessions';
import { type Config, refuseSetting } from './config';
import type { LiveConfig } from './live-config';

/** `own` are the tokens that the configuration does not name. A token whose secret has been taken away is withdrawn. */
export function accessFor(live: LiveConfig, own: Grant[], clock: Clock, sessions?: Sessions): Access {
  return new Access(
    async () => [...own, ...(await readable(namedGrants(live.current)))],
    async () => readable(metricsTokens(live.current)),
    clock,
    sessions && ((token) => sessions.authenticate(token)),
  );
}

/**
 * Throws if a token cannot be read, or if two are the same. One that is `running` already may have been withdrawn by
 * taking its secret away, which must not keep a later change from being taken up.
 */
export async function checkTokens(config: Config, own: Grant[], running?: Config): Promise<void> {
  const added = Object.entries(config.tokens).filter(
    ([name, { token }]) => !isDeepStrictEqual(token, running?.tokens[name]?.token),
  );
  await Promise.all(added.map(([, { token }]) => readToken(config, token))).catch(refuseSetting('tokens'));
  if (!isDeepStrictEqual(config.metricsToken, running?.metricsToken)) {
    await Promise.all(metricsTokens(config)).catch(refuseSetting('metricsToken'));
  }

  const all = [...own, ...(await readable(namedGrants(config)))];
  const scrapers = await readable(metricsTokens(config));
  for (const grant of all) {
    const first = all.find(({ token }) => token === grant.token)!;
    if (first.name !== grant.name || first.role !== grant.role || isConfined(first) !== isConfined(grant)) {
      throw new TenureError(400, `tokens: ${first.name} and ${grant.name} are the same token.`);
    }
    if (scrapers.includes(grant.token)) {
      throw new TenureError(
        400,
        `metricsToken: It is the token ${grant.name}, which opens more than /metrics.`,
      );
    }
  }
}

function namedGrants(config: Config): Promise<Grant>[] {
  return Object.entries(config.tokens).map(async ([name, { token: source, ...rights }]) => ({
    name,
    token: await readToken(config, source),
    ...rightsOf(`the token ${name}`, rights),
  }));
}

export function quotasIn({ tokens, oidc }: Config): Quota[] {
  const ofTokens = Object.entries(tokens).map(([name, settings]) => rightsOf(`the token ${name}`, settings));
  return [...ofTokens, ...grantsIn(oidc).map(rightsOfGrant)].flatMap(({ quotas }) => quotas ?? []);
}

const metricsTokens = (config: Config): Promise<string>[] =>
  config.metricsToken ? [readToken(config, config.metricsToken)] : [];

async function readToken({ secrets }: Config, source: Credential): Promise<string> {
  const token = await secrets.line(source);
  if (/^[!-~]+$/.test(token)) return token;
  throw new Error(`${nameOf(source)} must hold one token.`);
}

async function readable<Value>(reads: Promise<Value>[]): Promise<Value[]> {
  return (await Promise.allSettled(reads)).flatMap((each) =>
    each.status === 'fulfilled' ? [each.value] : [],
  );
}
