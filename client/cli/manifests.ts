import { createReadStream, existsSync } from 'node:fs';
import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { LIMITS } from '../../model/limits';
import { manifestsIn, type SourcedManifest } from '../../model/manifests';
import { parseDocuments, type SourceDocument } from '../../model/manifests/documents';
import { codeOf, messageOf, TenureError } from '../../model/problem';
import { isKustomization, withoutKustomization } from './kustomization';
import { remark } from './output';

const isManifest = (file: string): boolean => /^[^.].*\.(ya?ml|json)$/i.test(file);

export interface ReadOptions {
  /** Takes the subfolders of a folder too. */
  recursive?: boolean;
  /** A prune deletes what the files lack, so nothing may have been skipped, and no file may have come up empty. */
  prune?: boolean;
}

/** Reads files, folders and `-`. */
export async function readManifests(paths: string[], options: ReadOptions = {}): Promise<SourcedManifest[]> {
  const documents: SourceDocument[] = [];
  for (const path of paths) {
    const files = await reading(path, () => filesAt(path, options));
    if (files.length === 0 && options.prune) throw emptyForPrune(path);
    for (const file of files) {
      const name = file === '-' ? 'standard input' : file;
      const bytes = await reading(name, () => bytesOf(file === '-' ? process.stdin : createReadStream(file)));
      const found = parseDocuments(bytes, name);
      if (found.length === 0 && options.prune) throw emptyForPrune(name);
      documents.push(...found);
    }
  }
  return manifestsIn(documents, paths.join(', '));
}

const emptyForPrune = (path: string): TenureError =>
  new TenureError(
    400,
    `${path}: there is no manifest here, so --prune would delete whatever it has held. If that is meant, remove it.`,
  );

async function filesAt(path: string, options: ReadOptions): Promise<string[]> {
  if (path === '-' || !(await stat(path)).isDirectory()) return [path];
  const files: string[] = [];
  const entries = (await readdir(path, { withFileTypes: true })).sort((one, other) =>
    one.name < other.name ? -1 : 1,
  );
  for (const entry of entries.filter(({ name }) => !name.startsWith('.'))) {
    const inner = join(path, entry.name);
    // A link that leads nowhere may have led to manifests, which matters to a prune.
    const isLink = entry.isSymbolicLink() && (options.prune || existsSync(inner));
    if (!(isLink ? await reading(inner, () => stat(inner)) : entry).isDirectory()) {
      if (isManifest(entry.name) || isKustomization(inner)) files.push(inner);
    } else if (options.recursive) files.push(...(await filesAt(inner, options)));
    else if (options.prune && (await filesAt(inner, { recursive: true })).length > 0) {
      throw new TenureError(
        400,
        `The subfolder ${inner} would be skipped, so --prune would delete what is in it. Add -R, or name each file.`,
      );
    } else remark(`The subfolder ${inner} is skipped. To take it too, add -R.`);
  }
  const kustomization = files.find(isKustomization);
  if (!kustomization) return files;
  const bytes = await reading(kustomization, () => bytesOf(createReadStream(kustomization)));
  return withoutKustomization(files, kustomization, parseDocuments(bytes, kustomization)[0]?.value, options);
}

async function reading<Result>(path: string, read: () => Promise<Result>): Promise<Result> {
  try {
    return await read();
  } catch (error) {
    if (error instanceof TenureError) throw error;
    throw new TenureError(
      400,
      `${path}: ${codeOf(error) === 'ENOENT' ? 'there is no such file or folder' : messageOf(error)}`,
    );
  }
}

async function bytesOf(stream: Readable): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let length = 0;
  for await (const chunk of stream as AsyncIterable<Buffer>) {
    if ((length += chunk.length) > LIMITS.fileBytes) {
      throw new Error(`is over the limit of ${LIMITS.fileBytes / 2 ** 20} MiB`);
    }
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}
