// How the CLI finds the service.
import { existsSync, readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { processesOf } from '../../io/process-file';
import { findLocalService } from '../../io/service-file';
import { messageOf, TenureError } from '../../model/problem';
import { type Token, unless } from '../http';
import { type ClientOptions, Tenure } from '../tenure';

export async function findService(configFile: string | undefined): Promise<ClientOptions> {
  const [url, token] = [process.env.TENURE_URL?.trim(), environmentToken()];
  if (configFile) return configuredService(configFile, url, token);
  if (url && token) return { url, token };

  const local = await localService(undefined);
  if (url) {
    // The local service's token is never sent to another address.
    if (local?.url === spelledAsServed(url)) return local;
    throw new TenureError(400, 'TENURE_URL is set, but TENURE_TOKEN is not.');
  }
  if (local) return { ...local, token: token || local.token };
  if (token) return { url: 'http://127.0.0.1:7400', token };
  throw new Error(
    'No Tenure service is running here. Start one with tenure serve, sign in with tenure login URL, or set TENURE_URL and TENURE_TOKEN.',
  );
}

const spelledAsServed = (url: string): string =>
  url.replace(/\/+$/, '').replace('//localhost:', '//127.0.0.1:');

export const isSameAddress = (one: string, other: string): boolean =>
  spelledAsServed(one) === spelledAsServed(other);

export function environmentToken(): Token | undefined {
  const file = process.env.TENURE_TOKEN_FILE?.trim();
  return process.env.TENURE_TOKEN?.trim() || (file ? tokenIn(file) : undefined);
}

/** Reads the file for each request, because Kubernetes replaces a pod's token while the pod runs. */
export function tokenIn(file: string): Token {
  return async () => {
    try {
      return checkToken(readFileSync(file, 'utf8'), file);
    } catch (error) {
      throw new TenureError(400, `Cannot read the token: ${messageOf(error)}`);
    }
  };
}

export function checkToken(text: string, source: string): string {
  if (/^[!-~]+$/.test(text.trim())) return text.trim();
  throw new TenureError(400, `${source} must hold one token.`);
}

/** A command that names a configuration reaches that installation or none, whatever the environment says. */
async function configuredService(
  configFile: string,
  url: string | undefined,
  token: Token | undefined,
): Promise<ClientOptions> {
  const local = await localService(configFile);
  if (url && local?.url !== spelledAsServed(url)) {
    throw new TenureError(
      400,
      `TENURE_URL names ${url}, but the service of ${configFile} ${local ? `is at ${local.url}` : 'is not running here'}. Unset TENURE_URL, or leave --config out.`,
    );
  }
  // A service that was killed has left its file, and another may have its address now. Only its own token shows which.
  if (!local || (token && !(await unless(401, new Tenure(local).caller())))) {
    throw new Error(`The service of ${configFile} is not running here. Start it with tenure serve.`);
  }
  return { ...local, token: token || local.token };
}

async function localService(configFile: string | undefined): Promise<ClientOptions | undefined> {
  // If the folder has its own installation, use that one or none, even when it is not running.
  if (configFile || existsSync('tenure.yaml')) {
    // A service goes on with the data folder that it started with, also while its file is wrong.
    const running = processesOf(resolve(configFile ?? 'tenure.yaml')).find(({ role }) => role !== 'worker');
    if (running) return findLocalService(running.dataDir);
    const { loadConfig } = await import('../../workers/config');
    return findLocalService((await loadConfig(configFile)).dataDir);
  }
  return findLocalService(existsSync('.tenure') ? '.tenure' : undefined);
}
