// Which installation a command reaches, and with which token.
import { readFileSync } from 'node:fs';
import { messageOf, TenureError } from '../../../model/problem';
import type { Token } from '../../http';
import { type ClientOptions, Tenure } from '../../tenure';
import { environmentToken, findService, isSameAddress, tokenIn } from '../discovery';
import { invocation } from '../invocation';
import { keeperOf } from './session';
import { contextNames, currentContextName, findContext, type NamedContext, readContext } from './store';

/** The context that the command names. The current one counts only if nothing else names an installation. */
export function chosenContext(configFile: string | undefined): NamedContext | undefined {
  const { context } = invocation();
  if (context || configFile) return context;
  const url = process.env.TENURE_URL?.trim();
  if (url) return environmentToken() ? undefined : contextAt(url, ({ session }) => session !== undefined);
  const name = currentContextName();
  return name === undefined ? undefined : readContext(name);
}

/** A context with this address. The current one comes first. */
export function contextAt(url: string, fits: (context: NamedContext) => boolean): NamedContext | undefined {
  return [currentContextName() ?? [], contextNames()]
    .flat()
    .map(findContext)
    .find((each) => each?.url && isSameAddress(each.url, url) && fits(each));
}

export async function chooseService(configFile: string | undefined): Promise<ClientOptions> {
  const context = chosenContext(configFile);
  const service = context?.url
    ? { ...addressOf(context), token: tokenOf(context) }
    : await findService(context?.config ?? configFile);
  invocation().installation = { context: context?.name, url: service.url };
  invocation().hasSession = context?.session !== undefined;
  return service;
}

export function addressOf({ name, url, caFile }: NamedContext): Omit<ClientOptions, 'token'> {
  try {
    return { url: url!, ca: caFile && readFileSync(caFile, 'utf8') };
  } catch (error) {
    throw new TenureError(400, `Cannot read the CA of the context ${name}: ${messageOf(error)}`);
  }
}

function tokenOf(context: NamedContext): Token {
  const { name, url, token, tokenFile, session } = context;
  if (session) return new Tenure({ ...addressOf(context), token: '' }).sessions.tokenOf(keeperOf(context));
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
