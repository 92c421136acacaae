import { createReadStream } from 'node:fs';
import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { z } from 'zod';
import { check, errorsOf } from '../../model/check';
import { clusterManifest } from '../../model/cluster';
import { parseDocuments, type SourceDocument } from '../../model/documents';
import { oneOf } from '../../model/fields';
import { LIMITS } from '../../model/limits';
import { machineManifest } from '../../model/machine';
import { poolManifest } from '../../model/pool';
import { codeOf, describeFieldError, messageOf, TenureError } from '../../model/problem';

const SCHEMAS = { Machine: machineManifest, Pool: poolManifest, Cluster: clusterManifest };

export type Manifest = z.output<(typeof SCHEMAS)[keyof typeof SCHEMAS]>;

export interface SourcedManifest {
  origin: string;
  manifest: Manifest;
  /** The UID that the document gives, if it came from `tenure get`. */
  uid?: string;
}

const anyKind = z.looseObject({ kind: oneOf(...(Object.keys(SCHEMAS) as [keyof typeof SCHEMAS])) });

export function labelOf({ kind, metadata }: { kind: string; metadata: { name: string } }): string {
  return `${kind.toLowerCase()}/${metadata.name}`;
}

/** Reads files, folders and `-`. If any document is wrong, it throws with a line for every fault. */
export async function readManifests(paths: string[]): Promise<SourcedManifest[]> {
  const documents: SourceDocument[] = [];
  for (const path of paths) documents.push(...(await documentsAt(path)).flatMap(unlisted));
  if (documents.length === 0) throw new TenureError(400, `${paths.join(', ')}: there is no manifest here`);

  const byLabel = new Map<string, SourcedManifest>();
  const faults: string[] = [];
  for (const { origin, value } of documents) {
    const errors = await errorsOf(() => {
      const manifest = check(SCHEMAS[check(anyKind, value).kind], value);
      const twin = byLabel.get(labelOf(manifest));
      if (twin) {
        throw TenureError.invalid([
          { field: 'metadata.name', message: `${labelOf(manifest)} is also in ${twin.origin}` },
        ]);
      }
      const { uid } = manifest.metadata;
      byLabel.set(labelOf(manifest), { origin, manifest, uid: typeof uid === 'string' ? uid : undefined });
    });
    faults.push(...errors.map((error) => `${origin}: ${describeFieldError(error)}`));
  }
  if (faults.length > 0) throw new TenureError(400, faults.join('\n'));
  return [...byLabel.values()];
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

/** A list, and the `items` that `tenure get` prints, stand for their members. */
function unlisted({ origin, value }: SourceDocument): SourceDocument[] {
  const items = Array.isArray(value) ? value : (value as { items?: unknown }).items;
  if (!Array.isArray(items)) return [{ origin, value }];
  return items.map((item: unknown, index) => ({ origin: `${origin}, item ${index + 1}`, value: item }));
}
