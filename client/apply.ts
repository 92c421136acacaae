import pLimit from 'p-limit';
import { quotaRefusal } from '../model/access/quota';
import type { QuotaDemand } from '../model/access/quota-schema';
import { KINDS, machineSpecsOf, type Resource } from '../model/kinds';
import { controlPlaneIsProtected, shrinksControlPlane } from '../model/kinds/protection';
import { joinConfigErrors, roleErrors } from '../model/machine/join-errors';
import { isServer } from '../model/machine/roles';
import { labelOf, type Manifest, type SourcedManifest } from '../model/manifests';
import { clashesIn } from '../model/manifests/clashes';
import { canonicalJson } from '../model/manifests/difference';
import { effectsSentence, NO_EFFECTS, type Preview } from '../model/manifests/preview';
import { describeFieldError, firstLines, TenureError } from '../model/problem';
import { someOf } from '../model/text';
import { poolsWith, windowErrors, withClusterWindows } from './apply-windows';
import type { Client } from './client';
import { unless } from './http';
import type { ApplyOptions, ApplyResult } from './resources';

type Result = ApplyResult<Resource>;

const REQUESTS_AT_ONCE = 8;

/** What applying one manifest would do. A pool's machine that is not tied to one by its UID is skipped, and has no preview. */
export interface Checked {
  source: SourcedManifest;
  preview?: Preview;
  /** The UID of the resource that the preview is about, if that exists. */
  uid?: string;
}

export interface ApplyAllOptions {
  dryRun?: boolean;
  announce: (line: string) => void;
  warn?: (line: string) => void;
  onApplied?: (result: Result) => void;
}

/** Machines and pools name the other kinds, so those are applied first. */
const goesFirst = ({ manifest: { kind } }: SourcedManifest): boolean => kind !== 'Machine' && kind !== 'Pool';

/** Has the service check every manifest, in the order in which they are applied. Throws with every refusal. */
export async function checkAll(tenure: Client, manifests: SourcedManifest[]): Promise<Checked[]> {
  const clashes = clashesIn(manifests);
  if (clashes.length > 0) throw new TenureError(409, firstLines(clashes));
  const first = manifests.filter(goesFirst);
  const checked = await forEach(
    [...first, ...manifests.filter((source) => !goesFirst(source))],
    async (source) => {
      const result = await check(tenure, source, manifests);
      if (!result) return { source };
      const { metadata, status } = result.resource;
      const preview = status.preview ?? { outcome: 'unchanged', changes: [], ...NO_EFFECTS };
      return {
        source,
        preview: withClusterWindows(preview, source.manifest, first),
        uid: preview.outcome === 'created' ? undefined : metadata.uid,
      };
    },
  );
  assertWithinQuotas(checked);
  return checked;
}

/** The service has checked each manifest by itself, and together they may not fit. */
function assertWithinQuotas(checked: Checked[]): void {
  const sums = new Map<string, QuotaDemand>();
  for (const each of checked.flatMap(({ preview }) => preview?.quotas ?? [])) {
    const key = JSON.stringify([each.of, each.clusters, each.providers]);
    sums.set(key, { ...each, more: each.more + (sums.get(key)?.more ?? 0) });
  }
  const refusal = [...sums.values()].map((each) => quotaRefusal('this apply', each)).find(Boolean);
  if (refusal) throw new TenureError(403, refusal);
}

export const destroyedBy = (checked: { preview?: Preview }[]): number =>
  checked.reduce((sum, { preview }) => sum + (preview?.destroy ?? 0), 0);

/** Checks the manifests again, and throws if one would now do more than was agreed to, or something else. */
export async function checkAgain(tenure: Client, agreed: Checked[]): Promise<Checked[]> {
  const now = await checkAll(
    tenure,
    agreed.map(({ source }) => source),
  );
  const changed = now.filter(({ uid, preview }, index) => {
    const before = agreed[index]!;
    return (
      uid !== before.uid ||
      canonicalJson(preview?.changes) !== canonicalJson(before.preview?.changes) ||
      destroyedBy([{ preview }]) > destroyedBy([before])
    );
  });
  if (changed.length === 0) return now;
  const labels = someOf(changed.map(({ source }) => labelOf(source.manifest)));
  throw new TenureError(
    409,
    `Nothing was applied, because ${labels} has changed since you were asked. Look at it again.`,
  );
}

function previewLine({ source: { manifest, pool }, preview }: Checked): string {
  if (!preview) return `${labelOf(manifest)} skipped: pool/${pool} makes its machines`;
  const hasEffects =
    preview.destroy > 0 || (manifest.kind !== 'Machine' && preview.create + preview.edit > 0);
  return `${labelOf(manifest)} ${preview.outcome} (dry run)${hasEffects ? `: ${effectsSentence(preview)}` : ''}`;
}

/** Sends manifests that have been checked. The service refuses each if it would no longer do what its check has found. */
export async function applyChecked(
  tenure: Client,
  checked: Checked[],
  { dryRun, announce, warn = announce, onApplied }: ApplyAllOptions,
): Promise<Resource[]> {
  for (const each of checked.filter(({ preview }) => dryRun || !preview)) announce(previewLine(each));
  if (dryRun) return [];
  const sendAll = async (some: Checked[]): Promise<Resource[]> => {
    const onResult = (result: Result): void => {
      announce(`${labelOf(result.resource)} ${result.outcome}`);
      onApplied?.(result);
    };
    const bySource = new Map(some.map((each) => [each.source, each]));
    const results = await forEach(
      [...bySource.keys()],
      (source) => sendAsChecked(tenure, bySource.get(source)!, checked),
      onResult,
    );
    return results.map(({ resource }) => resource);
  };
  await sendAll(checked.filter(({ source }) => goesFirst(source)));
  // A pool's machines come before the pools, whose own changes would make their versions stale.
  await sendAll(checked.filter(({ source, preview }) => source.pool && preview));
  const sent = await sendAll(checked.filter(({ source }) => !goesFirst(source) && !source.pool));
  const warnings = sent.flatMap((resource) => (resource.kind === 'Pool' && resource.status.warnings) || []);
  for (const warning of new Set(warnings)) warn(`warning: ${warning}`);
  return sent;
}

async function sendAsChecked(tenure: Client, own: Checked, all: Checked[]): Promise<Result> {
  const { manifest } = own.source;
  const { uid, preview } = own;
  // The manifest of an adoption into a pool lacks the pool's settings, and must not be taken for an edit.
  if (manifest.kind === 'Machine' && preview?.outcome === 'unchanged') {
    return { outcome: 'unchanged', resource: await tenure.machines.get(manifest.metadata.name, { uid }) };
  }
  // A pool counts the machines that its cluster's upgrade replaces, once that has been applied.
  const cluster = all.filter(
    ({ source }) =>
      manifest.kind === 'Pool' && labelOf(source.manifest) === `cluster/${manifest.spec.template.cluster}`,
  );
  const destroys = KINDS[manifest.kind].hasMachines;
  return send(
    tenure,
    { ...manifest, metadata: { ...manifest.metadata, uid } },
    {
      createOnly: !uid,
      maxDestroy: destroys ? destroyedBy([own, ...cluster]) : undefined,
      assumePools: poolsWith(
        manifest,
        all.map(({ source }) => source),
      ),
    },
  );
}

function send(tenure: Client, manifest: Manifest, options: ApplyOptions): Promise<Result> {
  return tenure.resources(manifest.kind).apply(manifest, options);
}

/** The service does not yet know a cluster or an address pool that is in the same apply, so the client checks against it. */
async function check(
  tenure: Client,
  source: SourcedManifest,
  all: SourcedManifest[],
): Promise<Result | undefined> {
  const { manifest, pool, uid, asNew } = source;
  // A pool creates its own machines, so an exported one is only ever edited.
  if (pool && !uid) return undefined;
  const options = { dryRun: true, createOnly: asNew, assumePools: poolsWith(manifest, all) };
  if (manifest.kind !== 'Machine' && manifest.kind !== 'Pool') return send(tenure, manifest, options);
  const [spec, at] =
    manifest.kind === 'Pool' ? [manifest.spec.template, 'spec.template'] : [manifest.spec, 'spec'];
  const applied = (kind: string, name: string | undefined): Manifest | undefined =>
    all.find((each) => each.manifest.kind === kind && each.manifest.metadata.name === name)?.manifest;
  const cluster = applied('Cluster', spec.cluster);
  const specs = machineSpecsOf(manifest);
  const joins = manifest.kind === 'Pool' ? manifest.spec.replicas !== 0 : !manifest.spec.adopt;
  const errors =
    cluster?.kind === 'Cluster'
      ? [
          ...roleErrors(cluster.spec, spec, at, joins),
          ...windowErrors(manifest, cluster),
          ...specs.flatMap((each) => joinConfigErrors(cluster.spec, each, at)),
        ]
      : [];
  const addressPools = [...new Set(specs.flatMap(({ addressPool }) => addressPool ?? []))];
  const assumeAddressPools = addressPools.some((name) => applied('AddressPool', name)) || undefined;
  for (const name of assumeAddressPools ? addressPools : []) {
    if (applied('AddressPool', name) || (await unless(404, tenure.addressPools.get(name)))) continue;
    errors.push({ field: 'spec', message: `there is no address pool "${name}"` });
  }
  if (errors.length > 0) throw TenureError.invalid(errors);
  if (manifest.kind === 'Pool' && cluster?.kind === 'Cluster' && cluster.spec.protected) {
    await assertControlPlaneStays(tenure, manifest);
  }
  return send(tenure, manifest, { ...options, assumeCluster: cluster !== undefined, assumeAddressPools });
}

/** The service does not yet know of a protection that the same apply gives to the pool's cluster. */
async function assertControlPlaneStays(
  tenure: Client,
  manifest: Extract<Manifest, { kind: 'Pool' }>,
): Promise<void> {
  const { name } = manifest.metadata;
  const before = isServer(manifest.spec.template.roles) && (await unless(404, tenure.pools.get(name)));
  if (!before) return;
  const after = await tenure.pools.put(manifest, {
    dryRun: true,
    assumeCluster: true,
    assumeAddressPools: true,
  });
  if (shrinksControlPlane(before.spec, after.spec)) {
    throw new TenureError(409, controlPlaneIsProtected(`pool ${name}`, before.spec.template.cluster!));
  }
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
