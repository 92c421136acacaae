import { nameOf } from '../io/secrets';
import { TenureError } from '../model/problem';
import { isConfined } from '../model/scope';
import type { Grant } from '../server/access';
import { type Config, refuseSetting } from './config';

export function namedGrants({ tokens, secrets }: Config): Promise<Grant>[] {
  return Object.entries(tokens).map(async ([name, { token: source, ...rights }]) => {
    const token = await secrets.line(source);
    if (/^[!-~]+$/.test(token)) return { name, token, ...rights };
    throw new Error(`${nameOf(source)} must hold one token.`);
  });
}

export async function checkTokens(config: Config, own: Grant[]): Promise<void> {
  const all = [...own, ...(await Promise.all(namedGrants(config)).catch(refuseSetting('tokens')))];
  for (const grant of all) {
    const first = all.find(({ token }) => token === grant.token)!;
    if (first.name !== grant.name || first.role !== grant.role || isConfined(first) !== isConfined(grant)) {
      throw new TenureError(400, `tokens: ${first.name} and ${grant.name} are the same token.`);
    }
  }
}
