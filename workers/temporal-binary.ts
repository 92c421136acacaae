import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, rename, rm, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import which from 'which';
import { messageOf } from '../model/problem';

const run = promisify(execFile);

export interface Search {
  /** The path from the configuration. */
  setting?: string;
  env?: NodeJS.ProcessEnv;
  downloadUrl?: string;
  announce?: (message: string) => void;
}

const OFFICIAL_DOWNLOAD = `https://temporal.download/cli/archive/latest?platform=${process.platform}&arch=${process.arch === 'x64' ? 'amd64' : process.arch}`;

/** Finds the `temporal` program in a setting or on PATH, or else installs it once into the user's cache. */
export async function findTemporal({
  setting,
  env = process.env,
  downloadUrl = OFFICIAL_DOWNLOAD,
  announce,
}: Search = {}): Promise<string> {
  const onPath = (program: string): Promise<string | null> =>
    which(program, { path: env.PATH, nothrow: true });
  const named = env.TENURE_TEMPORAL_BINARY || setting;
  if (named) {
    const found = await onPath(named);
    if (!found) {
      throw new Error(`${named} is set as the temporal program, but is not a program that can be run.`);
    }
    return found;
  }
  const cache = join(env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'tenure');
  const installed = join(cache, 'temporal', 'bin', 'temporal');
  const found = (await onPath('temporal')) ?? (existsSync(installed) && installed);
  if (found) return found;

  const conda = (await onPath('micromamba')) ?? (await onPath('conda'));
  announce?.(
    `Installing Temporal into ${cache}, once, from ${conda ? 'conda-forge' : new URL(downloadUrl).host}`,
  );
  await mkdir(cache, { recursive: true });
  // The installation is moved into place only when it is complete, so that an interrupted one is never used.
  const scratch = await mkdtemp(join(cache, 'installing-'));
  const prefix = join(scratch, 'temporal');
  try {
    if (conda) {
      await run(
        conda,
        [
          'create',
          '--yes',
          '--quiet',
          '--prefix',
          prefix,
          '--override-channels',
          '--channel',
          'conda-forge',
          'temporalio-cli',
        ],
        { env },
      );
    } else await download(downloadUrl, join(prefix, 'bin'));
    await run(join(prefix, 'bin', 'temporal'), ['--version']);
    await rename(prefix, join(cache, 'temporal'));
  } catch (error) {
    if (existsSync(installed)) return installed;
    throw new Error(
      `Could not install Temporal: ${messageOf(error)}\nInstall its CLI yourself, and put it on PATH or set temporal.binary in the configuration.`,
      { cause: error },
    );
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
  return installed;
}

async function download(url: string, folder: string): Promise<void> {
  const response = await fetch(url, { signal: AbortSignal.timeout(600_000) });
  if (!response.ok || !response.body) throw new Error(`${url} answered with HTTP ${response.status}`);
  await mkdir(folder, { recursive: true });
  const archive = join(folder, 'archive.tar.gz');
  await writeFile(archive, response.body);
  await run('tar', ['-xzf', archive, '-C', folder, 'temporal']);
  await rm(archive);
}
