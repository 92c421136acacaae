// How the CLI finds the service on the serving machine: the service leaves a note with its address and
// a token that is good for as long as it runs.
import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { TenureError } from '../../model/problem';
import type { ClientOptions } from '../tenure';

const noteIn = (dataDir: string): string => join(dataDir, 'service.json');
const latestNote = (): string =>
  noteIn(join(process.env.XDG_STATE_HOME || join(homedir(), '.local', 'state'), 'tenure'));

/** Leaves the note in the data folder and in the user's state folder. Returns how to take it back. */
export function announceService(dataDir: string, service: ClientOptions): () => void {
  const files = [noteIn(dataDir), latestNote()];
  for (const file of files) {
    try {
      mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
      writeFileSync(`${file}.${process.pid}`, JSON.stringify(service), { mode: 0o600 });
      renameSync(`${file}.${process.pid}`, file);
    } catch {
      // A service in a container may have nowhere to write, and its clients use TENURE_URL.
    }
  }
  return () =>
    files.filter((file) => readNote(file)?.token === service.token).forEach((file) => rmSync(file));
}

export async function findService(configFile: string | undefined): Promise<ClientOptions> {
  const [url, token] = [process.env.TENURE_URL?.trim(), process.env.TENURE_TOKEN?.trim()];
  if (url && token) return { url, token };

  const local = await localService(configFile);
  if (url) {
    // The local token goes to no other address.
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
  // In a folder with an installation of its own, no other is meant, even when that one is down.
  if (configFile || existsSync('tenure.yaml')) {
    const { loadConfig } = await import('../../workers/config');
    return readNote(noteIn((await loadConfig(configFile)).dataDir));
  }
  return readNote(existsSync('.tenure') ? noteIn('.tenure') : latestNote());
}

function readNote(file: string): ClientOptions | undefined {
  try {
    return JSON.parse(readFileSync(file, 'utf8')) as ClientOptions;
  } catch {
    return undefined;
  }
}
