import { isLoopback } from '../../../io/ports';
import { messageOf, TenureError } from '../../../model/problem';
import { unless } from '../../http';
import { pause } from '../../pause';
import type { KeptSession, Sessions } from '../../sessions';
import { Tenure } from '../../tenure';
import { findService, isSameAddress } from '../discovery';
import { invocation } from '../invocation';
import { print, remark } from '../output';
import { report } from '../report';
import { canOpenBrowser, inBrowser } from './browser';
import { checkUrl, existingFile } from './commands';
import { addressOf, chosenContext, contextAt } from './connection';
import { findContext, type NamedContext, setCurrentContext, writeContext } from './store';

export interface LoginOptions {
  config?: string;
  browser?: boolean;
  device?: boolean;
  port: number;
  caFile?: string;
}

const SLOWER_BY_SECONDS = 5;

export async function login(address: string | undefined, options: LoginOptions): Promise<void> {
  const context = await contextFor(address, options);
  const { name, url } = context;
  invocation().installation = { context: name, url };
  const { sessions } = new Tenure({ ...addressOf(context), token: '' });
  const issuer = await sessions.issuer();
  if (!issuer) {
    throw new Error(
      `${url} has no single sign-on. Store a token: tenure context set ${name} --url ${url} --token -`,
    );
  }
  const { protocol, hostname } = new URL(url!);
  if (protocol === 'http:' && !['localhost', '[::1]'].includes(hostname) && !isLoopback(hostname)) {
    remark(`warning: ${url} has no TLS, so your session crosses the network in the clear.`);
  }

  const session = await signIn(sessions, options);
  writeContext({ ...context, session });
  setCurrentContext(name);
  const caller = await new Tenure({ ...addressOf(context), token: session.token }).caller();
  print(`Signed in to ${url} as ${caller.name} (${caller.role}). The current context is ${name}.`);
  report({ kind: 'context', name, outcome: 'signed in', caller });
}

/** The context that is to hold the session, without any token that it has. */
async function contextFor(
  address: string | undefined,
  { config, caFile }: LoginOptions,
): Promise<NamedContext> {
  const chosen = invocation().context?.name ?? (address ? undefined : chosenContext(config)?.name);
  const named = chosen === undefined ? undefined : findContext(chosen);
  const given = address ?? named?.url ?? process.env.TENURE_URL?.trim();
  const url = checkUrl(
    given ? given.replace(/^(?![a-z]+:\/\/)/i, 'https://') : await localUrl(named?.config ?? config),
  );
  const name = chosen ?? contextAt(url, ({ token, tokenFile }) => !token && !tokenFile)?.name ?? nameFor(url);
  const before = findContext(name);
  if (
    before &&
    (!before.url || !isSameAddress(before.url, url) || (!chosen && (before.token ?? before.tokenFile)))
  ) {
    throw new TenureError(
      400,
      `The context ${name} is for another installation, or has a token. Give this sign-in a name of its own with --context.`,
    );
  }
  return { name, url, caFile: existingFile(caFile) ?? before?.caFile };
}

const nameFor = (url: string): string => new URL(url).host.replace(/[^\w.-]+/g, '-').replace(/^\W+/, '');

const localUrl = (config: string | undefined): Promise<string> =>
  findService(config).then(
    ({ url }) => url,
    () => Promise.reject(new TenureError(400, 'Say where to sign in: tenure login https://tenure.example')),
  );

async function signIn(sessions: Sessions, { browser, device, port }: LoginOptions): Promise<KeptSession> {
  if (device) return onDevice(sessions);
  // Over SSH, a browser elsewhere could not reach this computer's port.
  const session = browser || canOpenBrowser() ? undefined : await unless(409, onDevice(sessions));
  return session ?? inBrowser(sessions, port);
}

async function onDevice(sessions: Sessions): Promise<KeptSession> {
  const { attempt, url, userCode, intervalSeconds } = await sessions.beginOnDevice();
  remark(`Open ${url} in any browser, and confirm the code ${userCode}`);
  // The service refuses the attempt once the code has expired.
  for (let seconds = Math.max(1, intervalSeconds), failures = 0; ;) {
    await pause(seconds * 1_000);
    const answer = await (failures < 5 ? unless(503, sessions.finish(attempt)) : sessions.finish(attempt));
    failures = answer ? 0 : failures + 1;
    if (answer && !('pending' in answer)) return answer;
    if (answer?.slowDown) seconds += SLOWER_BY_SECONDS;
  }
}

/** The session is forgotten here even if the service cannot be told. */
export async function logout({ config }: { config?: string }): Promise<void> {
  const { session, ...context } = chosenContext(config) ?? ({} as NamedContext);
  if (!session) return remark('You are not signed in with tenure login.');
  const { name, url } = context;
  invocation().installation = { context: name, url };
  writeContext(context);
  await new Tenure({ ...addressOf(context), token: '' }).sessions.end(session).catch((error: unknown) => {
    throw new Error(
      `This computer has forgotten the session, but the service has not ended it. ${messageOf(error)}`,
    );
  });
  print(`Signed out of ${name} (${url}).`);
  report({ kind: 'context', name, outcome: 'signed out' });
}
