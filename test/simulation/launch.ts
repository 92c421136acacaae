import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import type { Readable } from 'node:stream';
import type { Options } from './options';
import { type Progress, PROGRESS_PIPE } from './progress';

/** From here, a bundle finds the project's packages. */
const FOLDER = join(__dirname, '../../node_modules/.cache/tenure');

/**
 * Nearly all that a simulation allocates is short-lived, so a large nursery saves it most of its collections.
 * Each episode needs the code and the hidden classes of the last one again, so they are kept, and full collections are
 * rare. The heap is measured after one.
 */
const FLAGS = [
  '--max-semi-space-size=64',
  '--min-semi-space-size=64',
  '--initial-old-space-size=384',
  '--single-threaded-gc',
  '--no-flush-bytecode',
  '--retain-maps-for-n-gc=1000',
  '--expose-gc',
];

const SIGNALS = ['SIGTERM', 'SIGINT', 'SIGHUP'];

/** Runs a bundle in a process of its own, because it takes over the globals. `signal` is the one that has ended it. */
export async function launch(
  code: string,
  options: Options,
  print: (text: string) => void,
  onProgress?: (progress: Progress) => void,
) {
  const file = join(FOLDER, `simulation-${randomUUID()}.cjs`);
  await mkdir(FOLDER, { recursive: true });
  await writeFile(file, code);
  const flags = [
    ...FLAGS,
    ...(options.profile
      ? [
          '--cpu-prof',
          `--cpu-prof-dir=${dirname(options.profile)}`,
          `--cpu-prof-name=${basename(options.profile)}`,
        ]
      : []),
  ];
  const child = spawn(process.execPath, [...flags, file, JSON.stringify(options)], {
    stdio: ['ignore', 'pipe', 'inherit', 'pipe'],
  });
  // One interrupt can arrive several times, since npm and tsx pass it on.
  const stop = () => child.kill();
  for (const each of SIGNALS) process.on(each, stop);
  child.stdout!.setEncoding('utf8').on('data', print);
  createInterface(child.stdio[PROGRESS_PIPE] as Readable).on('line', (line) =>
    onProgress?.(JSON.parse(line)),
  );
  const [status, signal] = (await once(child, 'close')) as [number | null, NodeJS.Signals | null];
  await rm(file);
  for (const each of SIGNALS) process.off(each, stop);
  return { isClean: status === 0, signal };
}
