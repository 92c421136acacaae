import { labelOf, type SourcedManifest } from '../../model/manifests';
import { effectsSentence } from '../../model/preview';
import { checkAll } from '../apply';
import type { Tenure } from '../tenure';
import { print } from './output';
import { planPrune, type PruneOptions } from './prune';

/** Prints what an apply would change. Returns whether it would change anything. */
export async function diff(
  tenure: Tenure,
  manifests: SourcedManifest[],
  options: PruneOptions,
): Promise<boolean> {
  let differs = false;
  for (const { source, preview } of await checkAll(tenure, manifests)) {
    if (!preview || preview.outcome === 'unchanged') continue;
    differs = true;
    print(`${labelOf(source.manifest)} would be ${preview.outcome}: ${effectsSentence(preview)}`);
    for (const { path, from, to } of preview.changes) {
      if (from !== undefined) print(`  - ${path}: ${JSON.stringify(from)}`);
      if (to !== undefined) print(`  + ${path}: ${JSON.stringify(to)}`);
      if (from === undefined && to === undefined) print(`  ~ ${path} changes, and is not shown`);
    }
  }
  return (await planPrune(tenure, manifests, options)).length > 0 || differs;
}
