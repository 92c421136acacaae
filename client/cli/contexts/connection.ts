// Which installation a command reaches, and with which token.
import { readFileSync } from 'node:fs';
import { messageOf, TenureError } from '../../../model/problem';
import type { Token } from '../../http';
import type { ClientOptions } from '../../tenure';
import { environmentToken, findService, isSameAddress, tokenIn } from '../discovery';
import { invocation } from '../invocation';
import { currentContextName, type NamedContext, readContext } from './store';

/** The context that the command names. The current one counts only if nothing else names an installation. */
export function chosenContext(configFile: string | undefined): NamedContext | undefined {
  const { context } = invocation();
  if (context || configFile || process.env.TENURE_URL?.trim()) return context;
  const name = currentContextName();
  return name === undefined ? undefined : readContext(name);
}

export async function chooseService(configFile: string | undefined): Promise<ClientOptions> {
  const context = chosenContext(configFile);
  const service = context?.url
    ? { ...addressOf(context), token: tokenOf(context) }
    : await findService(context?.config ?? configFile);
  invocation().installation = { context: context?.name, url: service.url };
  return service;
}

export function addressOf({ name, url, caFile }: NamedContext): Omit<ClientOptions, 'token'> {
  try {
    return { url: url!, ca: caFile && readFileSync(caFile, 'utf8') };
  } catch (error) {
    throw new TenureError(400, `Cannot read the CA of the context ${name}: ${messageOf(error)}`);
  }
}

function tokenOf({ name, url, token, tokenFile }: NamedContext): Token {
  const own = token ?? (tokenFile && tokenIn(tokenFile));
  if (own) return own;
  // A token that is meant for another address is never sent to this one.
  const meantFor = process.env.TENURE_URL?.trim();
  const shared = (!meantFor || isSameAddress(meantFor, url!)) && environmentToken();
  if (shared) return shared;
  throw new Error(
    `You are not signed in to ${name}. Run tenure login, or tenure context set ${name} --token-file FILE.`,
  );
}
