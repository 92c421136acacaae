// How the CLI finds the service.
import { existsSync } from 'node:fs';
import { readServiceFile } from '../../io/service-file';
import { TenureError } from '../../model/problem';
import type { ClientOptions } from '../tenure';

export async function findService(configFile: string | undefined): Promise<ClientOptions> {
  const [url, token] = [process.env.TENURE_URL?.trim(), process.env.TENURE_TOKEN?.trim()];
  if (url && token) return { url, token };

  const local = await localService(configFile);
  if (url) {
    // The local service's token is never sent to another address.
    if (local?.url === url.replace(/\/+$/, '').replace('//localhost:', '//127.0.0.1:')) return local;
    throw new TenureError(400, 'TENURE_URL is set, but TENURE_TOKEN is not.');
  }
  if (local) return { ...local, token: token || local.token };
  if (token) return { url: 'http://127.0.0.1:7400', token };
  throw new Error(
    'No Tenure service is running here. Start one with tenure serve, or set TENURE_URL and TENURE_TOKEN.',
  );
}

async function localService(configFile: string | undefined): Promise<ClientOptions | undefined> {
  // If the folder has its own installation, use that one or none, even when it is not running.
  if (configFile || existsSync('tenure.yaml')) {
    const { loadConfig } = await import('../../workers/config');
    return readServiceFile((await loadConfig(configFile)).dataDir);
  }
  return readServiceFile(existsSync('.tenure') ? '.tenure' : undefined);
}
