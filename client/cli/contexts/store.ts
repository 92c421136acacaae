// The contexts of one user. Each has a file of its own, so that commands that run at once lose no change to another.
import { mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { codeOf, messageOf, TenureError } from '../../../model/problem';
import type { KeptSession } from '../../sessions';

/** How to reach one installation: by its address, or by its configuration on this computer. */
export interface Context {
  url?: string;
  config?: string;
  /** A file with the certificates of the CAs that the address is checked against. */
  caFile?: string;
  token?: string;
  /** A file that is read for each request, because Kubernetes replaces a pod's token while the pod runs. */
  tokenFile?: string;
  session?: KeptSession;
}

export type NamedContext = Context & { name: string };

const folder = (): string => join(process.env.XDG_CONFIG_HOME || join(homedir(), '.config'), 'tenure');
const currentFile = (): string => join(folder(), 'current-context');

export function contextFile(name: string): string {
  if (/^\w[\w.@+-]{0,127}$/.test(name)) return join(folder(), 'contexts', `${name}.json`);
  throw new TenureError(400, `"${name}" is no name for a context. Use letters, digits and ".@+-_".`);
}

export function findContext(name: string): NamedContext | undefined {
  const file = contextFile(name);
  const text = unlessMissing(() => readFileSync(file, 'utf8'));
  if (text === undefined) return undefined;
  const damaged = (fault: string): TenureError =>
    new TenureError(400, `${file} ${fault}. Remove it with tenure context delete ${name}.`);
  let context: NamedContext;
  try {
    context = { ...(JSON.parse(text.trim()) as Context), name };
  } catch {
    // The parser's message would quote the file, which may hold a token.
    throw damaged('is not JSON');
  }
  // Otherwise the command would go to whichever installation runs on this computer.
  const place: unknown = context.url ?? context.config;
  if (!place || typeof place !== 'string') throw damaged('has neither a url nor a config');
  return context;
}

export function readContext(name: string): NamedContext {
  const context = findContext(name);
  if (context) return context;
  throw new TenureError(400, `There is no context ${name}. List them: tenure context list`);
}

export function contextNames(): string[] {
  const files = unlessMissing(() => readdirSync(join(folder(), 'contexts'))) ?? [];
  return files.flatMap((file) => /^(\w.*)\.json$/.exec(file)?.[1] ?? []).sort();
}

export function writeContext({ name, ...context }: NamedContext): void {
  write(contextFile(name), JSON.stringify(context, null, 2));
}

export function removeContext(name: string): void {
  rmSync(contextFile(name), { force: true });
  if (currentContextName() === name) setCurrentContext(undefined);
}

export function currentContextName(): string | undefined {
  return unlessMissing(() => readFileSync(currentFile(), 'utf8'))?.trim() || undefined;
}

export function setCurrentContext(name: string | undefined): void {
  if (name) write(currentFile(), name);
  else rmSync(currentFile(), { force: true });
}

function write(file: string, text: string): void {
  mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  writeFileSync(`${file}.${process.pid}`, `${text}\n`, { mode: 0o600 });
  renameSync(`${file}.${process.pid}`, file);
}

/** Any other error must stop the command, which would otherwise go to another installation. */
function unlessMissing<Result>(read: () => Result): Result | undefined {
  try {
    return read();
  } catch (error) {
    if (codeOf(error) === 'ENOENT' || codeOf(error) === 'ENOTDIR') return undefined;
    throw new Error(`Cannot read your contexts: ${messageOf(error)}`, { cause: error });
  }
}
