import { z } from 'zod';
import { check, errorsOf } from './check';
import { clusterManifest } from './cluster';
import type { SourceDocument } from './documents';
import { oneOf } from './fields';
import { machineManifest } from './machine';
import { poolManifest } from './pool';
import { describeFieldError, TenureError } from './problem';

export const MANIFESTS = { Machine: machineManifest, Pool: poolManifest, Cluster: clusterManifest };

export type Manifest = z.output<(typeof MANIFESTS)[keyof typeof MANIFESTS]>;

export interface SourcedManifest {
  origin: string;
  manifest: Manifest;
  /** The UID that the document gives, if it came from `tenure get`. */
  uid?: string;
}

const anyKind = z.looseObject({ kind: oneOf(...(Object.keys(MANIFESTS) as [keyof typeof MANIFESTS])) });

export function labelOf({ kind, metadata }: { kind: string; metadata: { name: string } }): string {
  return `${kind.toLowerCase()}/${metadata.name}`;
}

/** If any document is wrong, it throws with a line for every fault. `source` is where they came from. */
export async function manifestsIn(given: SourceDocument[], source: string): Promise<SourcedManifest[]> {
  const documents = given.flatMap(unlisted);
  if (documents.length === 0) throw new TenureError(400, `${source}: there is no manifest here`);

  const byLabel = new Map<string, SourcedManifest>();
  const faults: string[] = [];
  for (const { origin, value } of documents) {
    const errors = await errorsOf(() => {
      const manifest = check(MANIFESTS[check(anyKind, value).kind], value);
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

/** A list, and the `items` that `tenure get` prints, stand for their members. */
function unlisted({ origin, value }: SourceDocument): SourceDocument[] {
  const items = Array.isArray(value) ? value : (value as { items?: unknown }).items;
  if (!Array.isArray(items)) return [{ origin, value }];
  return items.map((item: unknown, index) => ({ origin: `${origin}, item ${index + 1}`, value: item }));
}
