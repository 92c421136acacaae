import pLimit from 'p-limit';
import type { AddressPool } from '../model/addresses/schema';
import type { Cluster } from '../model/cluster';
import { manifestDifferences } from '../model/difference';
import { roleErrors } from '../model/join-errors';
import type { Machine, MachineManifest } from '../model/machine';
import { labelOf, type Manifest, type SourcedManifest } from '../model/manifests';
import { currentPlacements } from '../model/pool/placements';
import type { Pool } from '../model/pool/schema';
import { effectsSentence, NO_EFFECTS, type Preview } from '../model/preview';
import { describeFieldError, firstLines, TenureError } from '../model/problem';
import type { Client } from './client';
import { unless } from './http';
import type { ApplyOptions, ApplyResult } from './machines';

type Result = ApplyResult<Machine | Pool | Cluster | AddressPool>;

const REQUESTS_AT_ONCE = 8;

/** What applying one manifest would do. A pool's machine that has gone is skipped, and has no preview. */
export interface Checked {
  source: SourcedManifest;
  preview?: Preview;
}

/** Machines and pools name these kinds, so they are applied first. */
const goesFirst = ({ manifest: { kind } }: SourcedManifest): boolean =>
  kind === 'Cluster' || kind === 'AddressPool';

/** Has the service check every manifest, in the order in which they are applied. Throws with every refusal. */
export async function checkAll(tenure: Client, manifests: SourcedManifest[]): Promise<Checked[]> {
  const first = manifests.filter(goesFirst);
  return forEach([...first, ...manifests.filter((source) => !goesFirst(source))], async (source) => {
    const result = await check(tenure, source, first);
    return {
      source,
      preview:
        result && (result.resource.status.preview ?? { outcome: 'unchanged', changes: [], ...NO_EFFECTS }),
    };
  });
}

export function previewLine({ source: { manifest, pool }, preview }: Checked): string {
  if (!preview) return `${labelOf(manifest)} skipped: pool/${pool} makes its machines`;
  const hasEffects = manifest.kind !== 'Machine' && preview.create + preview.edit + preview.destroy > 0;
  return `${labelOf(manifest)} ${preview.outcome} (dry run)${hasEffects ? `: ${effectsSentence(preview)}` : ''}`;
}

/** Sends the manifests only if all pass their check. Returns the machines and pools that it sent. */
export async function applyAll(
  tenure: Client,
  manifests: SourcedManifest[],
  {
    dryRun,
    announce,
    warn = announce,
  }: { dryRun?: boolean; announce: (line: string) => void; warn?: (line: string) => void },
): Promise<Result['resource'][]> {
  const checked = await checkAll(tenure, manifests);
  for (const each of checked.filter(({ preview }) => dryRun || !preview)) announce(previewLine(each));
  if (dryRun) return [];
  const sendAll = async (some: Checked[]): Promise<Result['resource'][]> => {
    const onResult = (result: Result | undefined): void =>
      result && announce(`${labelOf(result.resource)} ${result.outcome}`);
    const results = await forEach(
      some.map(({ source }) => source),
      (source) => send(tenure, source, {}),
      onResult,
    );
    return results.flatMap((result) => result?.resource ?? []);
  };
  await sendAll(checked.filter(({ source }) => goesFirst(source)));
  // A pool's machines come before the pools, whose own changes would make their versions stale.
  await sendAll(checked.filter(({ source, preview }) => source.pool && preview));
  const sent = await sendAll(checked.filter(({ source }) => !goesFirst(source) && !source.pool));
  const warnings = sent.flatMap((resource) => (resource.kind === 'Pool' && resource.status.warnings) || []);
  for (const warning of new Set(warnings)) warn(`warning: ${warning}`);
  return sent;
}

/** A pool creates its own machines, so an exported one is only edited. Returns nothing if it has gone. */
async function editPooled(
  tenure: Client,
  manifest: MachineManifest,
  uid: string | undefined,
  dryRun: boolean | undefined,
): Promise<Result | undefined> {
  const existing = await unless(404, tenure.machines.get(manifest.metadata.name, { uid }));
  if (!existing || existing.status.phase === 'Deleted') return undefined;
  const resource = await tenure.machines.edit(manifest, { uid, dryRun });
  return {
    outcome: manifestDifferences(existing, resource).length > 0 ? 'configured' : 'unchanged',
    resource,
  };
}

function send(
  tenure: Client,
  { manifest, uid, pool }: SourcedManifest,
  options: ApplyOptions,
): Promise<Result | undefined> {
  switch (manifest.kind) {
    case 'Machine':
      return pool
        ? editPooled(tenure, manifest, uid, options.dryRun)
        : tenure.machines.apply(manifest, options);
    case 'Pool':
      return tenure.pools.apply(manifest, options);
    case 'Cluster':
      return tenure.clusters.apply(manifest, options);
    case 'AddressPool':
      return tenure.addressPools.apply(manifest, options);
  }
}

/** The service does not yet know a cluster that is in the same apply, so the client checks the roles against it. */
async function check(
  tenure: Client,
  source: SourcedManifest,
  first: SourcedManifest[],
): Promise<Result | undefined> {
  const { manifest } = source;
  if (manifest.kind === 'Cluster' || manifest.kind === 'AddressPool') {
    return send(tenure, source, { dryRun: true });
  }
  const [spec, at] =
    manifest.kind === 'Pool' ? [manifest.spec.template, 'spec.template'] : [manifest.spec, 'spec'];
  const applied = (kind: string, name: string | undefined): Manifest | undefined =>
    first.find((each) => each.manifest.kind === kind && each.manifest.metadata.name === name)?.manifest;
  const cluster = applied('Cluster', spec.cluster);
  const errors = cluster?.kind === 'Cluster' ? roleErrors(cluster.spec, spec, at) : [];
  if (errors.length > 0) throw TenureError.invalid(errors);
  const specs = manifest.kind === 'Pool' ? currentPlacements(manifest.spec).map((each) => each.spec) : [spec];
  const assumeAddressPools =
    specs.some(({ addressPool }) => applied('AddressPool', addressPool)) || undefined;
  return send(tenure, source, { dryRun: true, assumeCluster: cluster !== undefined, assumeAddressPools });
}

/** Makes a request for each manifest. `onResult` is called in the order of the manifests. */
async function forEach<Answer>(
  manifests: SourcedManifest[],
  request: (source: SourcedManifest) => Promise<Answer>,
  onResult?: (result: Answer) => void,
): Promise<Answer[]> {
  const limit = pLimit(REQUESTS_AT_ONCE);
  const results: Answer[] = [];
  const refusals: { origin: string; error: TenureError }[] = [];
  let outage: unknown;

  const requests = manifests.map((source) =>
    limit(async () => (outage ? undefined : { result: await request(source) })).catch((error: unknown) => {
      if (error instanceof TenureError && [400, 409, 413].includes(error.status)) {
        refusals.push({ origin: source.origin, error });
      } else outage ??= error;
    }),
  );
  for (const pending of requests) {
    const answer = await pending;
    if (!answer) continue;
    results.push(answer.result);
    onResult?.(answer.result);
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
