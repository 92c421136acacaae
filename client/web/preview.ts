import type { Cluster } from '../../model/cluster';
import { manifestDifferences } from '../../model/difference';
import { labelOf, type SourcedManifest } from '../../model/manifests';
import type { Pool } from '../../model/pool/schema';
import { count, someOf } from '../../model/text';
import type { Client } from '../client';
import { unless } from '../http';

/** Returns a sentence for each existing pool or cluster that applying these manifests would change. */
export async function changesBy(client: Client, manifests: SourcedManifest[]): Promise<string[]> {
  const sentences: string[] = [];
  for (const { manifest } of manifests) {
    if (manifest.kind === 'Machine') continue;
    const { name } = manifest.metadata;
    const existing = await unless(
      404,
      (manifest.kind === 'Pool' ? client.pools : client.clusters).get(name) as Promise<Pool | Cluster>,
    );
    const paths = existing ? manifestDifferences(existing, manifest) : [];
    if (paths.length === 0) continue;

    const effects = [`${labelOf(manifest)} exists, and this changes its ${someOf(paths)}.`];
    if (existing?.kind === 'Pool' && manifest.kind === 'Pool') {
      const [now, wanted] = [existing.status.machines, manifest.spec.replicas];
      const rolls = paths.some((path) => path.startsWith('spec.template'));
      const [destroyed, created] = rolls
        ? [now, wanted]
        : [Math.max(0, now - wanted), Math.max(0, wanted - now)];
      effects.push(`${count(destroyed, 'machine')} will be drained and destroyed, and ${created} created.`);
    }
    if (existing?.kind === 'Cluster' && paths.includes('spec.version')) {
      effects.push(`The upgrade drains and replaces every machine in its pools.`);
    }
    sentences.push(effects.join(' '));
  }
  return sentences;
}
