import type { AddressPool } from '../model/addresses/schema';
import type { Cluster } from '../model/cluster';
import type { Machine } from '../model/machine';
import { labelOf, type SourcedManifest } from '../model/manifests';
import { POOL_LABEL } from '../model/pool/members';
import type { Pool } from '../model/pool/schema';
import { TenureError } from '../model/problem';
import { someOf } from '../model/text';
import type { Client } from './client';

export type Prunable = Machine | Pool | Cluster | AddressPool;

/** Returns what the selector matches and the manifests lack, with what machines depend on last. A pool's machines go with their pool. */
export async function findPrunable(
  tenure: Client,
  manifests: SourcedManifest[],
  labelSelector: string | undefined,
): Promise<Prunable[]> {
  if (!labelSelector?.trim()) {
    throw new TenureError(
      400,
      '--prune needs a selector, such as -l team=platform, which limits what it may delete.',
    );
  }
  const [machines, pools, clusters, addressPools] = await Promise.all([
    tenure.machines.list({ labelSelector }),
    tenure.pools.list({ labelSelector }),
    tenure.clusters.list({ labelSelector }),
    tenure.addressPools.list({ labelSelector }),
  ]);
  const listed = new Set(manifests.map(({ manifest }) => labelOf(manifest)));
  return [
    ...machines.filter(({ metadata }) => !metadata.labels[POOL_LABEL]),
    ...pools,
    ...clusters,
    ...addressPools,
  ].filter((each) => !listed.has(labelOf(each)) && !each.metadata.deletionTimestamp);
}

/** A file that has gone missing by mistake may have held more than the one thing that shows it, so any refusal stops the whole prune. */
export function assertPrunable(prunable: Prunable[], manifests: SourcedManifest[]): void {
  const guarded = prunable.filter(({ spec }) => 'protected' in spec && spec.protected).map(labelOf);
  if (guarded.length > 0) {
    throw new TenureError(
      409,
      `Nothing was pruned, because the files lack what is protected: ${someOf(guarded)}.`,
    );
  }
  const needed = manifests.map(({ manifest }) =>
    manifest.kind === 'Pool'
      ? manifest.spec.template.cluster
      : manifest.kind === 'Machine' && manifest.spec.cluster,
  );
  const cluster = prunable.find(({ kind, metadata }) => kind === 'Cluster' && needed.includes(metadata.name));
  if (cluster) {
    throw new TenureError(
      409,
      `Nothing was pruned, because the files lack ${labelOf(cluster)} but have machines in it.`,
    );
  }
}
