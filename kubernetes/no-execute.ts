// Kubernetes deletes the pods that do not tolerate a new NoExecute taint, and asks no disruption budget. So Tenure evicts
// them first.
import type { KubeApi } from './api';
import { evict } from './eviction';
import { addedTaints, applySettings, hasSettings, type NodeUpdate } from './node-settings';
import { keyOf, type Node } from './objects';
import { hasFinished, isMirror, podsOn, tolerates } from './pods';

/** Returns the Node once it can take the update without the loss of a pod, and otherwise what that waits for. */
export async function clearForTaints(api: KubeApi, found: Node, update: NodeUpdate): Promise<Node | string> {
  const added = addedTaints(found, update).filter(({ effect }) => effect === 'NoExecute');
  if (added.length === 0) return found;
  // Meanwhile each is a NoSchedule taint, which keeps the evicted pods from coming back.
  const lasting = update.wanted!.taints!.filter((taint) => !added.includes(taint));
  const interim = added
    .filter(({ key }) => !lasting.some((taint) => taint.key === key && taint.effect === 'NoSchedule'))
    .map((taint) => ({ ...taint, effect: 'NoSchedule' as const }));
  const wanted = { ...update.wanted, taints: [...lasting, ...interim] };
  const node = hasSettings(found, wanted) ? found : await applySettings(api, found, { ...update, wanted });

  const affected = (await podsOn(api, node.metadata.name)).filter(
    (pod) =>
      !isMirror(pod) &&
      !hasFinished(pod) &&
      !pod.metadata.deletionTimestamp &&
      added.some((taint) => !tolerates(pod, taint)),
  );
  let wait: string | undefined;
  for (const pod of affected) {
    const refusal = await evict(api, pod);
    wait ??=
      refusal &&
      `The Node ${node.metadata.name} gets the taint ${added[0]!.key}:NoExecute once the pod ${keyOf(pod)} can be evicted: ${refusal.message}`;
  }
  return wait ?? node;
}
