import type { SourcedManifest } from '../../model/manifests';
import { applyAll } from '../apply';
import type { Tenure } from '../tenure';
import { runAll, followMachines, type FollowOptions, followPool } from './follow';
import { print } from './output';

export interface ApplyCommandOptions extends FollowOptions {
  wait?: boolean;
  dryRun?: boolean;
}

export async function applyManifests(
  tenure: Tenure,
  manifests: SourcedManifest[],
  options: ApplyCommandOptions,
): Promise<void> {
  const applied = await applyAll(tenure, manifests, { dryRun: options.dryRun, announce: print });
  if (!options.wait) return;
  const machines = applied.filter((each) => each.kind === 'Machine');
  const pools = applied.filter((each) => each.kind === 'Pool');
  await runAll([
    () => followMachines(tenure, machines, 'Running', options),
    ...pools.map((pool) => () => followPool(tenure, pool.metadata.name, options.timeout)),
  ]);
}
