import { z } from 'zod';
import { addressPoolManifest } from '../addresses/schema';
import { clusterManifest } from '../cluster/schema';
import type { Kind } from '../kinds';
import { machineManifest } from '../machine/schema';
import { POOL_LABEL } from '../pool/members';
import { ZONE_LABEL } from '../pool/placements';
import { poolManifest } from '../pool/schema';
import { describeFieldError, firstLines, TenureError } from '../problem';
import { uidIn } from './assumptions';
import { check, errorsOf } from './check';
import type { SourceDocument } from './documents';
import { oneOf } from './fields';
import { asManifest } from './objects';

export const MANIFESTS = {
  Machine: machineManifest,
  Pool: poolManifest,
  Cluster: clusterManifest,
  AddressPool: addressPoolManifest,
} satisfies Record<Kind, z.ZodType>;

export type Manifest = z.output<(typeof MANIFESTS)[Kind]>;

/** A manifest as its author writes it, without its defaults. */
export type ManifestOf<Of extends Kind> = z.input<(typeof MANIFESTS)[Of]> & { metadata: { name: string } };

export interface SourcedManifest {
  origin: string;
  manifest: Manifest;
  /** The UID that the document gives, if it came from `tenure get`. */
  uid?: string;
  /** The pool that made the machine, if the document came from `tenure get`. */
  pool?: string;
  /** Set if it may create its resource, and may not change one that exists. */
  asNew?: boolean;
  /** Set if the document is a custom resource, as the controller takes it. */
  isObject?: boolean;
}

/** Unties a manifest from the resource from which it was exported. */
export function asNew(source: SourcedManifest): SourcedManifest {
  const { manifest, uid } = source;
  if (uid === undefined && !manifest.metadata.resourceVersion) return source;
  const metadata = { ...manifest.metadata, uid: undefined, resourceVersion: undefined };
  return { ...source, manifest: { ...manifest, metadata }, uid: undefined, asNew: true };
}

const anyKind = z.looseObject({ kind: oneOf(...(Object.keys(MANIFESTS) as [Kind])) });

export function labelOf({ kind, metadata }: { kind: string; metadata: { name: string } }): string {
  return `${kind.toLowerCase()}/${metadata.name}`;
}

/**
 * Parses documents as manifests. If any is wrong, it throws with a line for every error. `source` names where they came
 * from.
 */
export async function manifestsIn(given: SourceDocument[], source: string): Promise<SourcedManifest[]> {
  const documents = given.flatMap(unlisted);
  if (documents.length === 0) throw new TenureError(400, `${source}: there is no manifest here`);

  const byLabel = new Map<string, SourcedManifest>();
  const faults: string[] = [];
  for (const { origin, value: written } of documents) {
    const value = asManifest(written);
    const errors = await errorsOf(() => {
      const { kind } = check(anyKind, value);
      const { document, pool } =
        kind === 'Machine' ? withoutPoolLabel(value) : { document: value, pool: undefined };
      const manifest = check(MANIFESTS[kind], document);
      const twin = byLabel.get(labelOf(manifest));
      if (twin) {
        throw TenureError.invalid([
          { field: 'metadata.name', message: `${labelOf(manifest)} is also in ${twin.origin}` },
        ]);
      }
      byLabel.set(labelOf(manifest), {
        origin,
        manifest,
        pool,
        uid: uidIn(manifest.metadata),
        ...(value !== written && { isObject: true }),
      });
    });
    faults.push(...errors.map((error) => `${origin}: ${describeFieldError(error)}`));
  }
  if (faults.length > 0) throw new TenureError(400, firstLines(faults));
  return [...byLabel.values()];
}

const exported = z.looseObject({
  metadata: z.looseObject({ uid: z.string(), labels: z.looseObject({ [POOL_LABEL]: z.string() }) }),
});

/**
 * Users may not set the labels of a pool and a zone. The output of `tenure get` has them, together with the machine's
 * UID, so they are removed in that case.
 */
export function withoutPoolLabel(value: unknown): { document: unknown; pool?: string } {
  const { data } = exported.safeParse(value);
  if (!data) return { document: value };
  const { [POOL_LABEL]: pool, ...labels } = data.metadata.labels;
  delete labels[ZONE_LABEL];
  return { document: { ...data, metadata: { ...data.metadata, labels } }, pool };
}

/** Expands a list, or the `items` that `tenure get` prints, into its members. */
function unlisted({ origin, value }: SourceDocument): SourceDocument[] {
  const items = Array.isArray(value) ? value : (value as { items?: unknown }).items;
  if (!Array.isArray(items)) return [{ origin, value }];
  return items.map((item: unknown, index) => ({ origin: `${origin}, item ${index + 1}`, value: item }));
}
