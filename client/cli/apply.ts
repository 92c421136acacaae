import type { SourcedManifest } from '../../model/manifests';
import { applyAll } from '../apply';
import type { Tenure } from '../tenure';
import { confirm } from './confirm';
import { removeTargets } from './delete';
import { followCluster, followMachines, type FollowOptions, followPool, runAll } from './follow';
import { print, remark } from './output';
import { planPrune, type PruneOptions } from './prune';

export interface ApplyCommandOptions extends FollowOptions, PruneOptions {
  yes?: boolean;
  wait?: boolean;
  dryRun?: boolean;
}

export async function applyManifests(
  tenure: Tenure,
  manifests: SourcedManifest[],
  options: ApplyCommandOptions,
): Promise<void> {
  const pruned = await planPrune(tenure, manifests, options);
  if (pruned.length > 0 && !options.yes && !options.dryRun) {
    await confirm('Nothing was applied or deleted. To prune without being asked, add --yes.');
  }
  const applied = await applyAll(tenure, manifests, {
    dryRun: options.dryRun,
    announce: print,
    warn: remark,
  });
  if (options.dryRun) return;
  await removeTargets(tenure, pruned, { wait: options.wait, timeout: options.timeout });
  if (!options.wait) return;
  const machines = applied.filter((each) => each.kind === 'Machine');
  const pools = applied.filter((each) => each.kind === 'Pool');
  // A cluster that gets no machine in this apply, and has none yet, would be waited for in vain.
  const clusterNames = [
    ...machines.map(({ spec }) => spec.cluster),
    ...pools.map(({ spec }) => spec.template.cluster),
  ];
  const followManaged = async (name: string): Promise<void> => {
    const { status } = await tenure.clusters.get(name);
    if (status.foundedAt || clusterNames.includes(name)) await followCluster(tenure, name, options.timeout);
  };
  const managed = manifests.filter(({ manifest }) => manifest.kind === 'Cluster' && manifest.spec.endpoint);
  // Its pools wait for it, so they are followed only if it has got there.
  await runAll(
    managed.map(
      ({ manifest }) =>
        () =>
          followManaged(manifest.metadata.name),
    ),
  );
  await runAll([
    () => followMachines(tenure, machines, 'Running', options),
    ...pools.map((pool) => () => followPool(tenure, pool.metadata.name, options.timeout)),
  ]);
}
