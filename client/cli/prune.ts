import { labelOf, type SourcedManifest } from '../../model/manifests';
import { TenureError } from '../../model/problem';
import { count } from '../../model/text';
import { assertPrunable, findPrunable, type Prunable } from '../prune';
import type { Tenure } from '../tenure';
import { machinesOf, type Target } from './delete';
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
): Promise<Target[]> {
  if (!prune && selector !== undefined) throw new TenureError(400, 'A selector goes with --prune.');
  const prunable = prune ? await findPrunable(tenure, manifests, selector) : [];
  assertPrunable(prunable, manifests);
  for (const each of prunable) {
    print(
      `${labelOf(each)} is not in the files. Pruning it destroys ${count(await machinesOf(tenure, each), 'machine')}.`,
    );
  }
  return prunable.map(targetOf);
}

function targetOf({ kind, metadata: { name, uid, resourceVersion } }: Prunable): Target {
  return { kind: kind.toLowerCase() as Target['kind'], name, uid, resourceVersion };
}
