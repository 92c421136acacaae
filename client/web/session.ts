import { Client } from '../client';
import { Http, type Transport } from '../http';
import type { KeptSession, SessionKeeper } from '../sessions';

const STORED = 'tenure-token';
const SESSION = 'tenure-session';
const ATTEMPT = 'tenure-sign-in';

/**
 * The token is kept in local storage. Unlike a cookie, the browser never sends it by itself, and other ports of this
 * host cannot read it.
 */
export const storedToken = (): string | null => localStorage.getItem(STORED);

export function storeToken(token: string | null): void {
  localStorage.removeItem(SESSION);
  if (token) localStorage.setItem(STORED, token);
  else localStorage.removeItem(STORED);
}

/** A session's token changes at each renewal. So a fixed text is stored in the token's place, and no tab starts anew. */
const keeper: SessionKeeper = {
  read: () => (JSON.parse(localStorage.getItem(SESSION) ?? 'null') as KeptSession | null) ?? undefined,
  write: (session) => localStorage.setItem(SESSION, JSON.stringify(session)),
  // Only a page that is served over TLS, or on loopback, has locks.
  alone: async (work) => (isSecureContext ? await navigator.locks.request(SESSION, work) : work()),
};

/** Ends the session at the service too. The browser forgets it even if that fails. */
export async function endSession(): Promise<void> {
  const session = keeper.read();
  storeToken(null);
  if (session) await sessions.end(session);
}

/** Sends the browser to the identity provider. Only this tab can finish what it has begun. */
export async function beginSignIn(): Promise<void> {
  const { url, attempt } = await sessions.beginInBrowser(location.origin + location.pathname);
  sessionStorage.setItem(ATTEMPT, JSON.stringify({ attempt, view: location.search }));
  location.assign(url);
}

/** Trades the provider's answer in the address, if there is one, for a session, and goes back to the page that was wanted. */
export async function finishSignIn(): Promise<void> {
  const query = location.search;
  const answer = new URLSearchParams(query);
  if (!answer.has('state') || !(answer.has('code') || answer.has('error'))) return;
  const { attempt, view = '' } = JSON.parse(sessionStorage.getItem(ATTEMPT) ?? '{}') as Partial<
    Record<string, string>
  >;
  sessionStorage.removeItem(ATTEMPT);
  history.replaceState(null, '', location.pathname + view);
  if (!attempt) throw new Error('That sign-in was not begun in this tab. Sign in again.');
  const session = await sessions.finish(attempt, query);
  if ('pending' in session) return;
  keeper.write(session);
  localStorage.setItem(STORED, `session ${session.expiresAt}`);
}

/** Trades the code in the address, if there is one, for a token. */
export async function redeemCode(): Promise<void> {
  const code = new URLSearchParams(location.hash.slice(1)).get('code');
  if (!code) return;
  history.replaceState(null, '', location.pathname + location.search);
  const response = await fetch('sign-in', {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify({ code }),
  });
  const { token, detail } = (await response.json()) as { token?: string; detail?: string };
  if (token) storeToken(token);
  else if (!storedToken()) throw new Error(detail);
}

async function* bytesOf(response: Response): AsyncGenerator<Uint8Array> {
  const reader = response.body!.getReader();
  for (let part = await reader.read(); !part.done; part = await reader.read()) yield part.value;
}

const transport: Transport = {
  origin: location.origin,
  async exchange({ path, ...request }) {
    const response = await fetch(path, request);
    return { status: response.status, bytes: bytesOf(response) };
  },
};

export const { sessions } = new Client(new Http(transport, ''));

export const clientWith = (token: string): Client =>
  new Client(new Http(transport, keeper.read() ? sessions.tokenOf(keeper) : token));
