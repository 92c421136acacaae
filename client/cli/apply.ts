import pLimit from 'p-limit';
import type { Machine } from '../../model/machine';
import { describeFieldError, TenureError } from '../../model/problem';
import type { ApplyResult } from '../machines';
import type { Tenure } from '../tenure';
import { followMachines } from './follow';
import { labelOf, type SourcedManifest } from './manifests';
import { print } from './output';

export interface ApplyOptions {
  wait?: boolean;
  dryRun?: boolean;
  timeout?: number;
}

const REQUESTS_AT_ONCE = 8;

/** Has the service check every manifest, and sends them only if all pass. */
export async function applyManifests(
  tenure: Tenure,
  manifests: SourcedManifest[],
  options: ApplyOptions,
): Promise<void> {
  const checked = await applyEach(tenure, manifests, true);
  if (options.dryRun)
    return print(...checked.map(({ outcome, resource }) => `${labelOf(resource)} ${outcome} (dry run)`));

  const applied = await applyEach(tenure, manifests, false);
  if (options.wait)
    await followMachines(
      tenure,
      applied.map(({ resource }) => resource),
      'Running',
      options.timeout,
    );
}

async function applyEach(
  tenure: Tenure,
  manifests: SourcedManifest[],
  dryRun: boolean,
): Promise<ApplyResult<Machine>[]> {
  const limit = pLimit(REQUESTS_AT_ONCE);
  const results: ApplyResult<Machine>[] = [];
  const refusals: { origin: string; error: TenureError }[] = [];
  let outage: unknown;

  const requests = manifests.map(({ origin, manifest }) =>
    limit(() => (outage ? undefined : tenure.machines.apply(manifest, { dryRun }))).catch(
      (error: unknown) => {
        if (error instanceof TenureError && [400, 409, 413].includes(error.status))
          refusals.push({ origin, error });
        else outage ??= error;
      },
    ),
  );
  for (const request of requests) {
    const result = await request;
    if (!result) continue;
    results.push(result);
    if (!dryRun) print(`${labelOf(result.resource)} ${result.outcome}`);
  }

  if (outage) throw outage as Error;
  if (refusals.length === 0) return results;
  const lines = refusals.flatMap(({ origin, error }) =>
    (error.errors.length > 0 ? error.errors.map(describeFieldError) : [error.message]).map(
      (line) => `${origin}: ${line}`,
    ),
  );
  throw new TenureError(refusals.every(({ error }) => error.status === 409) ? 409 : 400, lines.join('\n'));
}
