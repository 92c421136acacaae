// One apply can change the windows of a cluster and of its pools together. The service sees one manifest at a time, so
// the client compares those.
import type { Manifest, SourcedManifest } from '../model/manifests';
import type { Preview } from '../model/manifests/preview';
import type { FieldError } from '../model/problem';
import { closedUntil, neverMeets, nextOpening } from '../model/windows';

type ClusterManifest = Extract<Manifest, { kind: 'Cluster' }>;

/** For a cluster that has windows: the names of its pools among the manifests. */
export function poolsWith(cluster: Manifest, all: SourcedManifest[]): string[] | undefined {
  if (cluster.kind !== 'Cluster' || !cluster.spec.windows?.length) return undefined;
  return all.flatMap(({ manifest }) =>
    manifest.kind === 'Pool' && manifest.spec.template.cluster === cluster.metadata.name
      ? manifest.metadata.name
      : [],
  );
}

export function windowErrors(pool: Manifest, cluster: ClusterManifest): FieldError[] {
  if (pool.kind !== 'Pool' || nextOpening([pool.spec.windows, cluster.spec.windows], Date.now())) return [];
  return [{ field: 'spec.windows', message: neverMeets(`the cluster ${cluster.metadata.name}`) }];
}

/** Corrects a pool's preview if the same apply changes its cluster's windows. */
export function withClusterWindows(preview: Preview, pool: Manifest, all: SourcedManifest[]): Preview {
  if (pool.kind !== 'Pool' || Math.min(preview.create, preview.destroy) === 0) return preview;
  const cluster = all
    .map(({ manifest }) => manifest)
    .find(
      (each): each is ClusterManifest =>
        each.kind === 'Cluster' && each.metadata.name === pool.spec.template.cluster,
    );
  if (!cluster) return preview;
  return {
    ...preview,
    waitsUntil: closedUntil([pool.spec.windows, cluster.spec.windows], Date.now())?.opensAt,
  };
}
