import { createReadStream } from 'node:fs';
import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { parseDocuments, type SourceDocument } from '../../model/documents';
import { LIMITS } from '../../model/limits';
import { manifestsIn, type SourcedManifest } from '../../model/manifests';
import { codeOf, messageOf, TenureError } from '../../model/problem';
import { remark } from './output';

const isManifest = (file: string): boolean => /^[^.].*\.(ya?ml|json)$/i.test(file);

/** Reads files, folders and `-`. `recursive` takes the subfolders of a folder too. */
export async function readManifests(paths: string[], recursive = false): Promise<SourcedManifest[]> {
  const documents: SourceDocument[] = [];
  for (const path of paths) documents.push(...(await documentsAt(path, recursive)));
  return manifestsIn(documents, paths.join(', '));
}

async function documentsAt(path: string, recursive: boolean): Promise<SourceDocument[]> {
  try {
    if (path === '-') return parseDocuments(await bytesOf(process.stdin), 'standard input');
    if (!(await stat(path)).isDirectory()) return parseDocuments(await bytesOf(createReadStream(path)), path);
    const documents: SourceDocument[] = [];
    const entries = (await readdir(path, { withFileTypes: true })).sort((one, other) =>
      one.name < other.name ? -1 : 1,
    );
    for (const entry of entries.filter(({ name }) => !name.startsWith('.'))) {
      const inner = join(path, entry.name);
      if (entry.isDirectory() ? recursive : isManifest(entry.name)) {
        documents.push(...(await documentsAt(inner, recursive)));
      } else if (entry.isDirectory()) remark(`The subfolder ${inner} is skipped. To take it too, add -R.`);
    }
    return documents;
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
