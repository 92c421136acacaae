import type { DrainRule } from '../../model/drain-rules';
import type { MachineRef } from '../../model/machine-ref';
import type { Store } from '../../store';

const REREAD_AFTER_MS = 3_000;

/** Returns a function that reads the drain rules of the machine's Cluster. If that is gone, the machine's own copy counts. */
export function drainRulesOf(store: Store, { clusterName, cluster }: MachineRef): () => Promise<DrainRule[]> {
  let last = { rules: [] as DrainRule[], at: 0 };
  return async () => {
    if (Date.now() - last.at > REREAD_AFTER_MS) {
      const current = clusterName ? await store.clusters.read(clusterName) : undefined;
      last = { rules: (current ?? cluster!).spec.drain ?? [], at: Date.now() };
    }
    return last.rules;
  };
}
