// The code flow for a program on a desktop, as RFC 8252 has it: the provider sends the browser back to a loopback port.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { messageOf } from '../../../model/problem';
import { pause } from '../../pause';
import type { KeptSession, Sessions } from '../../sessions';
import { remark } from '../output';

const PATIENCE_MS = 600_000;

export function canOpenBrowser(): boolean {
  const { BROWSER, SSH_CONNECTION, DISPLAY, WAYLAND_DISPLAY } = process.env;
  return Boolean(
    BROWSER || (!SSH_CONNECTION && (process.platform !== 'linux' || DISPLAY || WAYLAND_DISPLAY)),
  );
}

export async function inBrowser(sessions: Sessions, port: number): Promise<KeptSession> {
  const server = createServer().listen(port, '127.0.0.1');
  await once(server, 'listening').catch((error: unknown) => {
    throw new Error(
      `Cannot listen on port ${port}: ${messageOf(error)}. Give another --port, or use --device.`,
    );
  });
  try {
    const redirectUri = `http://127.0.0.1:${(server.address() as AddressInfo).port}/callback`;
    const { url, attempt, state } = await sessions.beginInBrowser(redirectUri);
    const cameBack = new Promise<[string, ServerResponse]>((resolve, reject) => {
      setTimeout(() => reject(new Error('Nobody has signed in within ten minutes.')), PATIENCE_MS).unref();
      server.on('request', ({ url: target = '' }: IncomingMessage, response: ServerResponse) => {
        const query = target.slice(target.indexOf('?') + 1);
        // Any page can make the browser ask this port, and must not be able to end the sign-in.
        if (new URLSearchParams(query).get('state') === state) resolve([query, response]);
        else response.writeHead(404).end();
      });
    });
    remark(`Sign in with your browser, at ${url}`);
    open(url);
    const [query, response] = await cameBack;
    const finishing = sessions.finish(attempt, query) as Promise<KeptSession>;
    const text = await finishing.then(
      () => 'You are signed in to Tenure, and can close this tab.',
      messageOf,
    );
    response.writeHead(200, {
      'content-type': 'text/plain; charset=utf-8',
      'x-content-type-options': 'nosniff',
    });
    await Promise.race([once(response.end(text), 'close'), pause(1_000)]);
    return await finishing;
  } finally {
    server.close().closeAllConnections();
  }
}

/** If this fails, the address has been printed. */
function open(url: string): void {
  if (!canOpenBrowser() || !/^https?:\/\//.test(url)) return;
  const systems: Partial<Record<string, string[]>> = {
    darwin: ['open'],
    win32: ['rundll32', 'url.dll,FileProtocolHandler'],
  };
  const [program, ...args] = process.env.BROWSER
    ? [process.env.BROWSER]
    : (systems[process.platform] ?? ['xdg-open']);
  spawn(program!, [...args, url], { stdio: 'ignore', detached: true })
    .on('error', () => {})
    .unref();
}
