import pLimit from 'p-limit';
import type { Cluster } from '../model/cluster';
import { manifestDifferences } from '../model/difference';
import { roleErrors } from '../model/join-errors';
import type { Machine } from '../model/machine';
import { labelOf, type Manifest, type SourcedManifest } from '../model/manifests';
import { POOL_LABEL } from '../model/pool/members';
import type { Pool } from '../model/pool/schema';
import { describeFieldError, firstLines, TenureError } from '../model/problem';
import type { Client } from './client';
import { unless } from './http';
import type { ApplyResult } from './machines';

type Result = ApplyResult<Machine | Pool | Cluster>;

const REQUESTS_AT_ONCE = 8;

/**
 * Has the service check every manifest, and sends them only if all pass. Returns the machines and pools that it sent.
 */
export async function applyAll(
  tenure: Client,
  manifests: SourcedManifest[],
  {
    dryRun,
    announce,
    warn = announce,
  }: { dryRun?: boolean; announce: (line: string) => void; warn?: (line: string) => void },
): Promise<Result['resource'][]> {
  const limit = pLimit(REQUESTS_AT_ONCE);
  const clusters = manifests.filter(({ manifest }) => manifest.kind === 'Cluster');
  const rest = manifests.filter(({ manifest, pool }) => manifest.kind !== 'Cluster' && !pool);
  const pooled = await Promise.all(
    manifests.filter(({ pool }) => pool).map((each) => limit(() => checkPooled(tenure, each))),
  );

  const checked = await applyEach([...clusters, ...rest], (manifest) => check(tenure, manifest, clusters));
  for (const line of pooled) announce(line);
  if (dryRun) {
    for (const { outcome, resource } of checked) announce(`${labelOf(resource)} ${outcome} (dry run)`);
    return [];
  }
  await applyEach(clusters, (manifest) => send(tenure, manifest, {}), announce);
  const sent = (await applyEach(rest, (manifest) => send(tenure, manifest, {}), announce)).map(
    ({ resource }) => resource,
  );
  const warnings = sent.flatMap((resource) => (resource.kind === 'Pool' && resource.status.warnings) || []);
  for (const warning of new Set(warnings)) warn(`warning: ${warning}`);
  return sent;
}

/**
 * A pool creates its own machines, so an exported one is only compared and never sent. Returns the line to print for
 * it.
 */
async function checkPooled(
  tenure: Client,
  { origin, manifest, uid, pool }: SourcedManifest,
): Promise<string> {
  const existing = await unless(404, tenure.machines.get(manifest.metadata.name, { uid }));
  if (!existing || existing.status.phase === 'Deleted') {
    return `${labelOf(manifest)} skipped: pool/${pool} makes its machines`;
  }
  const labels = { ...manifest.metadata.labels, [POOL_LABEL]: pool };
  const changed = manifestDifferences(existing, { ...manifest, metadata: { labels } });
  if (changed.length === 0) return `${labelOf(manifest)} unchanged`;
  throw new TenureError(
    409,
    `${origin}: ${labelOf(manifest)} has another ${changed.join(', ')}. It belongs to pool/${pool}: change that instead.`,
  );
}

function send(
  tenure: Client,
  manifest: Manifest,
  options: { dryRun?: boolean; assumeCluster?: boolean },
): Promise<Result> {
  switch (manifest.kind) {
    case 'Machine':
      return tenure.machines.apply(manifest, options);
    case 'Pool':
      return tenure.pools.apply(manifest, options);
    case 'Cluster':
      return tenure.clusters.apply(manifest, options);
  }
}

/** The service does not yet know a cluster that is in the same apply, so the client checks the roles against it. */
async function check(tenure: Client, manifest: Manifest, clusters: SourcedManifest[]): Promise<Result> {
  if (manifest.kind === 'Cluster') return send(tenure, manifest, { dryRun: true });
  const [spec, at] =
    manifest.kind === 'Pool' ? [manifest.spec.template, 'spec.template'] : [manifest.spec, 'spec'];
  const cluster = clusters.find((each) => each.manifest.metadata.name === spec.cluster)?.manifest;
  const errors = cluster?.kind === 'Cluster' ? roleErrors(cluster.spec, spec, at) : [];
  if (errors.length > 0) throw TenureError.invalid(errors);
  return send(tenure, manifest, { dryRun: true, assumeCluster: cluster !== undefined });
}

async function applyEach(
  manifests: SourcedManifest[],
  apply: (manifest: Manifest) => Promise<Result>,
  announce?: (line: string) => void,
): Promise<Result[]> {
  const limit = pLimit(REQUESTS_AT_ONCE);
  const results: Result[] = [];
  const refusals: { origin: string; error: TenureError }[] = [];
  let outage: unknown;

  const requests = manifests.map(({ origin, manifest }) =>
    limit(() => (outage ? undefined : apply(manifest))).catch((error: unknown) => {
      if (error instanceof TenureError && [400, 409, 413].includes(error.status)) {
        refusals.push({ origin, error });
      } else outage ??= error;
    }),
  );
  for (const request of requests) {
    const result = await request;
    if (!result) continue;
    results.push(result);
    announce?.(`${labelOf(result.resource)} ${result.outcome}`);
  }

  if (outage) throw outage as Error;
  if (refusals.length === 0) return results;
  const lines = refusals.flatMap(({ origin, error }) =>
    (error.errors.length > 0 ? error.errors.map(describeFieldError) : [error.message]).map(
      (line) => `${origin}: ${line}`,
    ),
  );
  throw new TenureError(refusals.every(({ error }) => error.status === 409) ? 409 : 400, firstLines(lines));
}
