import { labelOf, type SourcedManifest } from '../../model/manifests';
import { TenureError } from '../../model/problem';
import { count } from '../../model/text';
import type { Deletable } from '../deletes';
import { findPrunable } from '../prune';
import type { Tenure } from '../tenure';
import { print } from './output';

export interface PruneOptions {
  prune?: boolean;
  selector?: string;
}

/** Prints what a prune would delete, and returns it. Throws if the prune is refused. */
export async function planPrune(
  tenure: Tenure,
  manifests: SourcedManifest[],
  { prune, selector }: PruneOptions,
): Promise<Deletable[]> {
  if (!prune && selector !== undefined) throw new TenureError(400, 'A selector goes with --prune.');
  const prunable = prune ? await findPrunable(tenure, manifests, selector) : [];
  for (const each of prunable) {
    const machines = count(each.status.preview?.destroy ?? 0, 'machine');
    print(`${labelOf(each)} is not in the files. Pruning it destroys ${machines}.`);
  }
  return prunable;
}
