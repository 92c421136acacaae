import type { Resource } from '../../model/kinds';
import { wordOf } from '../../model/kinds/names';
import { asNew, labelOf, type SourcedManifest } from '../../model/manifests';
import { CLAIM } from '../../model/manifests/objects';
import { effectsSentence, NO_EFFECTS } from '../../model/manifests/preview';
import { TenureError } from '../../model/problem';
import { count } from '../../model/text';
import { applyChecked, checkAgain, checkAll, type Checked, destroyedBy } from '../apply';
import { asChecked, destroyedWith } from '../deletes';
import { checkPrune, findPrunable } from '../prune';
import type { Tenure } from '../tenure';
import { confirm, isAtTerminal, sayingThat } from './confirm';
import { removeTargets } from './delete';
import { followCluster, followMachines, type FollowOptions, followPool, runAll } from './follow';
import { remarkOnInstallation } from './installation';
import type { ReportItem } from './invocation';
import { print, remark } from './output';
import { report, summarize } from './report';

export interface PruneOptions {
  prune?: boolean;
  selector?: string;
}

export interface ApplyCommandOptions extends FollowOptions, PruneOptions {
  yes?: boolean;
  wait?: boolean;
  dryRun?: boolean;
  asNew?: boolean;
  maxDestroy?: number;
}

export async function applyManifests(
  tenure: Tenure,
  given: SourcedManifest[],
  options: ApplyCommandOptions,
): Promise<void> {
  const { dryRun, wait, timeout, yes } = options;
  const manifests = options.asNew ? given.map(asNew) : given;
  const mayBeMisplaced = await remarkOnInstallation(tenure);
  let checked = await checkAll(tenure, manifests);
  const pruned = await planPrune(tenure, manifests, options);
  const checkPruned = (): Promise<Resource[]> => checkPrune(tenure, pruned.map(asChecked), manifests);
  summarize({ dryRun: Boolean(dryRun), destroy: destroyedBy(checked) + destroyedWith(pruned) });
  if (dryRun) reportPlan(checked, pruned);
  if (dryRun) await applyChecked(tenure, checked, { dryRun, announce: print });
  const destroyed = announceDestruction(checked, pruned, options);
  if (dryRun) return;

  if (!yes && (pruned.length > 0 || ((destroyed > 0 || mayBeMisplaced) && isAtTerminal()))) {
    await confirm('Nothing was applied or deleted. To go on without being asked, add --yes.');
    checked = await checkAgain(tenure, checked);
    await sayingThat('Nothing was applied or deleted.', checkPruned());
  }
  const items = new Map(checked.map((each) => [labelOf(each.source.manifest), itemOf(each)]));
  for (const each of checked) if (!each.preview) report(itemOf(each));
  const applied = await applyChecked(tenure, checked, {
    announce: print,
    warn: remark,
    onApplied: ({ resource, outcome }) =>
      report({ ...items.get(labelOf(resource))!, uid: resource.metadata.uid, outcome }),
  });
  if (pruned.length === 0) return wait ? untilReady(tenure, manifests, applied, options) : undefined;

  // What is pruned may be serving in place of what has just been applied, as after a rename.
  const due = untilReady(tenure, manifests, applied, options).then(checkPruned);
  const targets = (await sayingThat('Nothing was pruned.', due)).map(asChecked);
  await removeTargets(tenure, targets, { wait, timeout });
}

/** Prints what an apply would change. Returns whether it would change anything. */
export async function diff(
  tenure: Tenure,
  manifests: SourcedManifest[],
  options: PruneOptions,
): Promise<boolean> {
  let differs = false;
  const checked = (await checkAll(tenure, manifests)).map(withoutClaim);
  for (const { source, preview } of checked) {
    if (!preview || preview.outcome === 'unchanged') continue;
    differs = true;
    print(`${labelOf(source.manifest)} would be ${preview.outcome}: ${effectsSentence(preview)}`);
    for (const { path, from, to } of preview.changes) {
      if (from !== undefined) print(`  - ${path}: ${JSON.stringify(from)}`);
      if (to !== undefined) print(`  + ${path}: ${JSON.stringify(to)}`);
      if (from === undefined && to === undefined) print(`  ~ ${path} changes, and is not shown`);
    }
  }
  const pruned = await planPrune(tenure, manifests, options);
  differs ||= pruned.length > 0;
  summarize({ dryRun: true, differs, destroy: destroyedBy(checked) + destroyedWith(pruned) });
  reportPlan(checked, pruned);
  return differs;
}

/** No file has the controller's claim, so an object that it has delivered would differ for ever. */
function withoutClaim(checked: Checked): Checked {
  const { source, preview } = checked;
  if (!source.isObject || preview?.outcome !== 'configured') return checked;
  const changes = preview.changes.filter(({ path }) => path !== `metadata.annotations.${CLAIM}`);
  const isOnlyClaim = changes.length === 0 && preview.changes.length > 0;
  const rest = isOnlyClaim ? ({ outcome: 'unchanged', edit: 0 } as const) : {};
  return { ...checked, preview: { ...preview, changes, ...rest } };
}

function itemOf({ source: { manifest }, uid, preview }: Checked): ReportItem {
  const skipped = { outcome: 'skipped', changes: [], ...NO_EFFECTS };
  return { kind: wordOf(manifest.kind), name: manifest.metadata.name, uid, ...(preview ?? skipped) };
}

function reportPlan(checked: Checked[], pruned: Resource[]): void {
  for (const each of checked) report(itemOf(each));
  for (const { kind, metadata, status } of pruned) {
    report({
      kind: wordOf(kind),
      name: metadata.name,
      uid: metadata.uid,
      ...status.preview,
      outcome: 'deleted',
    });
  }
}

/** Prints what a prune would delete, and returns it. Throws if the prune is refused. */
async function planPrune(
  tenure: Tenure,
  manifests: SourcedManifest[],
  { prune, selector }: PruneOptions,
): Promise<Resource[]> {
  if (!prune && selector !== undefined) throw new TenureError(400, 'A selector goes with --prune.');
  const prunable = prune ? await findPrunable(tenure, manifests, selector) : [];
  for (const each of prunable) {
    const machines = count(each.status.preview?.destroy ?? 0, 'machine');
    print(`${labelOf(each)} is not in the files. Pruning it destroys ${machines}.`);
  }
  return prunable;
}

/** Prints how many machines would be destroyed, and returns that. Throws if it is more than was allowed. */
function announceDestruction(
  checked: Checked[],
  pruned: Resource[],
  { dryRun, maxDestroy = Infinity }: ApplyCommandOptions,
): number {
  for (const { source, preview } of dryRun ? [] : checked) {
    if (preview?.destroy) {
      print(`${labelOf(source.manifest)} would be ${preview.outcome}: ${effectsSentence(preview)}`);
    }
  }
  const destroyed = destroyedBy(checked) + destroyedWith(pruned);
  if (destroyed > 0) print(`This apply destroys ${count(destroyed, 'machine')}.`);
  if (destroyed <= maxDestroy) return destroyed;
  throw new Error(
    `Nothing was applied, because it would destroy ${count(destroyed, 'machine')}, and --max-destroy is ${maxDestroy}.`,
  );
}

async function untilReady(
  tenure: Tenure,
  manifests: SourcedManifest[],
  applied: Resource[],
  options: FollowOptions,
): Promise<void> {
  const machines = applied.filter((each) => each.kind === 'Machine');
  const pools = applied.filter((each) => each.kind === 'Pool');
  // A cluster that gets no machine in this apply, and has none yet, would be waited for in vain.
  const clusterNames = [
    ...machines.map(({ spec }) => spec.cluster),
    ...pools.map(({ spec }) => spec.template.cluster),
  ];
  const followManaged = async (name: string): Promise<void> => {
    const { spec, status } = await tenure.clusters.get(name);
    if (spec.kubeconfig || status.foundedAt || clusterNames.includes(name)) {
      await followCluster(tenure, name, options.timeout);
    }
  };
  const managed = manifests.filter(({ manifest }) => manifest.kind === 'Cluster' && manifest.spec.version);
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
