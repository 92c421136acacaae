// The file that `backup` and `export` write: a gzipped tar with a manifest. It holds secrets, so only its owner can read it.
import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, open, readdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { create, extract } from 'tar';
import { z } from 'zod';
import { messageOf, TenureError } from '../../model/problem';
import type { Config } from '../config';
import { temporalTarget } from '../temporal';

const MANIFEST = 'manifest.json';
const FORMAT = 1;

const manifestSchema = z.object({
  format: z.int(),
  kind: z.enum(['backup', 'export']),
  id: z.string(),
  time: z.string(),
});
export type Manifest = z.output<typeof manifestSchema>;

/**
 * Gives `work` an empty folder, and removes it afterwards. For the embedded server it is inside the data folder, so that
 * files can be moved into place. Any other installation may have no data folder that can be written.
 */
export async function withScratchFolder<Result>(
  config: Config,
  work: (folder: string) => Promise<Result>,
): Promise<Result> {
  const parent = (await temporalTarget(config)).embedded ? config.dataDir : tmpdir();
  await mkdir(parent, { recursive: true, mode: 0o700 });
  const folder = await mkdtemp(join(parent, 'tenure-scratch-'));
  return work(folder).finally(() => rm(folder, { recursive: true, force: true }));
}

/** Throws unless a new file can be written there. It is called first, because an export stops the service. */
export async function assertCanWrite(file: string): Promise<void> {
  if (existsSync(file)) {
    throw new TenureError(400, `${file} exists already. Remove it, or choose another name.`);
  }
  await writeFile(draftOf(file), '', { mode: 0o600 }).catch((error: unknown) => {
    throw new TenureError(400, `Cannot write ${file}: ${messageOf(error)}`);
  });
  await rm(draftOf(file));
}

const draftOf = (file: string): string => `${file}.partial`;

/** The file gets its name only when it is whole and on the disk. */
export async function pack(folder: string, file: string, manifest: Omit<Manifest, 'format'>): Promise<void> {
  await writeFile(join(folder, MANIFEST), JSON.stringify({ format: FORMAT, ...manifest }));
  const draft = await open(draftOf(file), 'w', 0o600);
  try {
    await writeFile(draft, create({ cwd: folder, gzip: true, portable: true }, await readdir(folder)));
    await draft.sync();
  } finally {
    await draft.close();
  }
  await rename(draftOf(file), file);
}

export async function unpack(file: string, folder: string, kind: Manifest['kind']): Promise<Manifest> {
  let manifest: Manifest;
  try {
    const filter = (_: string, entry: object): boolean =>
      'type' in entry && ['File', 'Directory'].includes(entry.type as string);
    // Otherwise it could still be writing after an error, while the folder is being removed.
    extract({ file, cwd: folder, strict: true, preserveOwner: false, filter, sync: true });
    manifest = manifestSchema.parse(JSON.parse(await readFile(join(folder, MANIFEST), 'utf8')));
  } catch (error) {
    const cause = error instanceof z.ZodError ? 'its manifest is not that of Tenure' : messageOf(error);
    throw new TenureError(400, `${file} is not a whole ${kind} of Tenure: ${cause}`);
  }
  if (manifest.format > FORMAT) {
    throw new TenureError(400, `${file} was written by a later release of Tenure. Use that one.`);
  }
  if (manifest.kind === kind) return manifest;
  throw new TenureError(
    400,
    `${file} was written by tenure ${manifest.kind}. Use tenure ${kind === 'backup' ? 'import' : 'restore'}.`,
  );
}
