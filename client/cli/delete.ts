import { hasMachines, kindCalled, kindWords, type Resource } from '../../model/kinds';
import { wordOf } from '../../model/kinds/names';
import type { Machine } from '../../model/machine/schema';
import { labelOf } from '../../model/manifests';
import { TenureError } from '../../model/problem';
import { count } from '../../model/text';
import { asChecked, checkDeletes, sendDelete, type Target } from '../deletes';
import type { MachineDeleteOptions } from '../machines';
import type { Tenure } from '../tenure';
import { confirm, isAtTerminal, sayingThat } from './confirm';
import { followMachines, linePrinter, runAll } from './follow';
import { deleteOrphans } from './orphans';
import { print } from './output';
import { report } from './report';
import { parseTarget } from './resources';

export interface DeleteCommandOptions extends MachineDeleteOptions {
  filename?: string[];
  recursive?: boolean;
  yes?: boolean;
  wait?: boolean;
  timeout?: number;
}

export async function remove(tenure: Tenure, words: string[], options: DeleteCommandOptions): Promise<void> {
  const { filename, recursive, uid } = options;
  if (filename) {
    if (words.length > 0 || uid !== undefined) {
      throw new TenureError(400, 'Give either -f or a name, not both.');
    }
    const manifests = await (await import('./manifests')).readManifests(filename, { recursive });
    const targets = manifests.map(({ manifest, uid }) => ({
      kind: manifest.kind,
      name: manifest.metadata.name,
      uid,
    }));
    return checkAndRemove(tenure, targets, options);
  }
  const { kind, names } = parseTarget(words, kindWords('orphan'));
  if (names.length === 0) throw new TenureError(400, `Name what to delete: tenure delete ${kind} NAME`);
  if (uid !== undefined && (names.length > 1 || kind === 'orphan')) {
    throw new TenureError(400, '--uid goes with one machine, pool or cluster.');
  }
  if (kind === 'orphan') return deleteOrphans(tenure, names, options);
  const targets = [...new Set(names)].map((name) => ({ kind: kindCalled(kind)!, name, uid }));
  // A delete by UID can be repeated, also when the machine is Deleted and another has its name.
  if (uid !== undefined && kind === 'machine') {
    const { status } = await tenure.machines.get(names[0]!, { uid });
    if (status.phase === 'Deleted') return removeTargets(tenure, targets, options);
  }
  return checkAndRemove(tenure, targets, options);
}

async function checkAndRemove(
  tenure: Tenure,
  targets: Target[],
  options: DeleteCommandOptions,
): Promise<void> {
  if (options.shrink && targets.some(({ kind }) => kind !== 'Machine')) {
    throw new TenureError(400, '--shrink applies only to machines.');
  }
  const check = (some: Target[]): Promise<Resource[]> =>
    sayingThat('Nothing was deleted.', checkDeletes(tenure, some, options));
  let checked = await check(targets);
  const labels = new Set(checked.map(labelOf));
  const missing = targets
    .filter(({ kind, name }) => !labels.has(labelOf({ kind, metadata: { name } })))
    .map(({ kind, name }) => `There is no ${kind.toLowerCase()} ${name}.`);
  // A wrong name may be a slip. A file's resource may have gone in an earlier try, which must not stop this one.
  if (missing.length > 0 && !options.filename) {
    throw new TenureError(
      404,
      [...missing, ...(checked.length > 0 ? ['Nothing was deleted.'] : [])].join('\n'),
    );
  }

  const stakes = checked.flatMap((each) => stakeIn(each, options) ?? []);
  print(...stakes);
  const asks = stakes.length > 0 && !options.yes;
  const agreed = checked.map(asChecked);
  if (asks) {
    await confirm('Nothing was deleted. To delete without being asked, add --yes.');
    checked = await check(agreed);
  }
  // Without a question, nobody has agreed to a version or a count.
  const due = checked
    .map(asChecked)
    .map((each) => (asks ? each : { ...each, resourceVersion: undefined, maxDestroy: undefined }));
  await runAll([
    () => removeTargets(tenure, due, options),
    ...missing.map((sentence) => () => Promise.reject(new TenureError(404, sentence))),
  ]);
}

/** Says what is at stake, if anything is. That is the machines of a pool or a cluster, and at a terminal also a serving node. */
function stakeIn(resource: Resource, { yes, keep }: DeleteCommandOptions): string | undefined {
  if (resource.kind === 'Machine') {
    const { spec, status } = resource;
    return isAtTerminal() && !yes && !keep && status.phase === 'Running' && spec.cluster
      ? `${labelOf(resource)} is a serving node of ${spec.cluster}. Deleting it destroys its instance and its disks.`
      : undefined;
  }
  if (!hasMachines(resource)) return undefined;
  const { edit: kept, destroy } = resource.status.preview!;
  return keep || kept > 0
    ? `Deleting ${labelOf(resource)} lets go of ${count(kept, 'machine')}, and destroys nothing.`
    : `Deleting ${labelOf(resource)} deletes ${count(destroy, 'machine')}.`;
}

export async function removeTargets(
  tenure: Tenure,
  targets: Target[],
  options: DeleteCommandOptions,
): Promise<void> {
  const machines: Machine[] = [];
  const waits = [() => followMachines(tenure, machines, 'Deleted', options)];
  const request = async (target: Target): Promise<void> => {
    const deleted = await sendDelete(tenure, target, options);
    const { name, uid } = deleted.metadata;
    report({ kind: wordOf(deleted.kind), name, uid, outcome: 'deleted' });
    const show = linePrinter(labelOf(deleted));
    if (deleted.kind !== 'Machine' && !hasMachines(deleted)) return show('deleted');
    show(deleted.status.phase.toLowerCase());
    if (deleted.kind === 'Machine') return void machines.push(deleted);
    const timeoutMs = options.timeout;
    const untilGone = (): Promise<void> =>
      deleted.kind === 'Pool'
        ? tenure.pools.waitUntilDeleted(deleted, {
            timeoutMs,
            onProgress: ({ status }) => show(status.message),
          })
        : tenure.clusters.waitUntilDeleted(deleted, {
            timeoutMs,
            onProgress: ({ status }) => show(status.waitingFor),
          });
    waits.push(() => untilGone().then(() => show('Deleted')));
  };
  // A pool goes before its machines, which it would replace. A cluster goes after both, which it would take with it.
  const first = ['Pool', 'Machine', 'Cluster'].flatMap((kind) =>
    targets.filter((each) => each.kind === kind),
  );
  // The other kinds, such as an address pool, can go only when the machines that use them have.
  const last = targets.filter((target) => !first.includes(target));
  await runAll([
    ...first.map((target) => () => request(target)),
    async () => (options.wait || last.length > 0) && runAll(waits),
    ...last.map((target) => () => request(target)),
  ]);
}
