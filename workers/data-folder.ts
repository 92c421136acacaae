import { closeSync } from 'node:fs';
import { link, mkdir, readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { makeFifo, openFifo, signalFifo } from '../io/fifo';
import { newToken } from '../io/ids';
import { codeOf } from '../model/problem';

async function ensureDataFolder(dataDir: string): Promise<void> {
  await mkdir(dataDir, { recursive: true, mode: 0o700 });
}

/** Takes the folder for this process until it calls the returned function, or dies in any way. */
export async function lockDataFolder(dataDir: string): Promise<() => void> {
  const lock = join(dataDir, 'serve.lock');
  await ensureDataFolder(dataDir);
  await makeFifo(lock);
  if (signalFifo(lock)) {
    throw new Error(
      `Another tenure serve is already using the data folder ${dataDir}. Stop it, or set another dataDir in the configuration.`,
    );
  }
  const descriptor = openFifo(lock);
  return () => closeSync(descriptor);
}

/** `TENURE_TOKEN`, or else the folder's own token, which the first call makes. */
export async function adminToken(dataDir: string): Promise<string> {
  const given = process.env.TENURE_TOKEN?.trim();
  if (given) return given;
  await ensureDataFolder(dataDir);
  // Linked into place, so that it is whole or absent, and the same for processes that start together.
  const file = join(dataDir, 'token');
  const draft = `${file}.${process.pid}`;
  await writeFile(draft, `${newToken()}\n`, { mode: 0o600 });
  await link(draft, file).catch((error: unknown) => {
    if (codeOf(error) !== 'EEXIST') throw error;
  });
  await rm(draft);
  const token = (await readFile(file, 'utf8')).trim();
  if (!token) throw new Error(`${file} is empty. Put a token in it, or remove it to have one made.`);
  return token;
}
