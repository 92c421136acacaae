import { createReadStream } from 'node:fs';
import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { parseDocuments, type SourceDocument } from '../../model/documents';
import { LIMITS } from '../../model/limits';
import { manifestsIn, type SourcedManifest } from '../../model/manifests';
import { codeOf, messageOf, TenureError } from '../../model/problem';

/** Reads files, folders and `-`. */
export async function readManifests(paths: string[]): Promise<SourcedManifest[]> {
  const documents: SourceDocument[] = [];
  for (const path of paths) documents.push(...(await documentsAt(path)));
  return manifestsIn(documents, paths.join(', '));
}

async function documentsAt(path: string): Promise<SourceDocument[]> {
  try {
    if (path === '-') return parseDocuments(await bytesOf(process.stdin), 'standard input');
    if (!(await stat(path)).isDirectory()) return parseDocuments(await bytesOf(createReadStream(path)), path);
    const documents: SourceDocument[] = [];
    for (const file of (await readdir(path)).sort()) {
      if (/^[^.].*\.(ya?ml|json)$/i.test(file)) documents.push(...(await documentsAt(join(path, file))));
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
