import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { text } from 'node:stream/consumers';
import { TenureError } from '../../../model/problem';
import { checkToken, isSameAddress } from '../discovery';
import { remark, Table } from '../output';
import { answer, done } from '../report';
import {
  type Context,
  contextNames,
  currentContextName,
  findContext,
  type NamedContext,
  readContext,
  removeContext,
  setCurrentContext,
  writeContext,
} from './store';

export async function list(): Promise<void> {
  const current = currentContextName();
  const items = contextNames()
    .map(readContext)
    .map((context) => {
      const { name, url, config } = context;
      return { name, current: name === current, url, config, credential: credentialOf(context) };
    });
  if (items.length === 0) remark('There are no contexts. Make one with tenure login or tenure context set.');
  const rows = items.map((each) => [
    each.current ? '*' : '',
    each.name,
    each.url ?? each.config!,
    each.credential,
  ]);
  await answer({ items }, () =>
    rows.length > 0 ? new Table().format([['CURRENT', 'NAME', 'INSTALLATION', 'CREDENTIAL'], ...rows]) : [],
  );
}

function credentialOf({ config, token, tokenFile, session }: Context): string {
  if (config) return 'local';
  if (session) return 'session';
  return token ? 'token' : tokenFile ? 'token-file' : 'none';
}

export function use(name: string): void {
  const { url, config } = readContext(name);
  setCurrentContext(name);
  done('context', name, 'is current', { url, config });
  if (process.env.TENURE_URL?.trim()) remark('warning: TENURE_URL is set, and goes before it.');
}

export function unset(): void {
  const name = currentContextName();
  setCurrentContext(undefined);
  if (name) done('context', name, 'is no longer current');
}

export function remove(name: string): void {
  if (!contextNames().includes(name)) readContext(name);
  removeContext(name);
  done('context', name, 'deleted');
}

export async function set(name: string, given: Context): Promise<void> {
  const before = findContext(name);
  const context = given.config ? localContext(name, given) : await remoteContext(name, given, before);
  writeContext(context);
  done('context', name, before ? 'configured' : 'created', { url: context.url, config: context.config });
}

function localContext(name: string, { config, url, caFile, token, tokenFile }: Context): NamedContext {
  if (url ?? caFile ?? token ?? tokenFile) {
    throw new TenureError(400, 'A context has either --config, or --url with its CA and token.');
  }
  return { name, config: existingFile(config) };
}

async function remoteContext(name: string, given: Context, before: Context = {}): Promise<NamedContext> {
  const url = checkUrl(given.url ?? before.url);
  if (given.token !== undefined && given.tokenFile !== undefined) {
    throw new TenureError(400, 'Give either --token or --token-file.');
  }
  // What was stored for one address is never sent to another.
  const kept = before.url && isSameAddress(before.url, url) ? before : {};
  const place = { name, url, caFile: existingFile(given.caFile) ?? kept.caFile };
  if (given.tokenFile !== undefined) return { ...place, tokenFile: existingFile(given.tokenFile) };
  if (given.token === undefined) return { ...kept, ...place };
  return {
    ...place,
    token: checkToken(given.token === '-' ? await text(process.stdin) : given.token, '--token'),
  };
}

export function checkUrl(url: string | undefined): string {
  const parsed = url && URL.canParse(url) ? new URL(url) : undefined;
  if (
    !parsed ||
    !/^https?:$/.test(parsed.protocol) ||
    parsed.username ||
    parsed.password ||
    parsed.search ||
    parsed.hash
  ) {
    throw new TenureError(400, "Give Tenure's address, such as --url https://tenure.example.");
  }
  return parsed.href.replace(/\/+$/, '');
}

export function existingFile(path: string | undefined): string | undefined {
  if (path !== undefined && !existsSync(path)) throw new TenureError(400, `${path}: there is no such file`);
  return path && resolve(path);
}
