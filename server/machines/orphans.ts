// An orphan is adopted under the UID in its tags, so that neither the instance nor its Node needs new marks.
import { withTimeout } from '../../io/timeout';
import {
  claimedBy,
  noSuchNode,
  whyInstanceIsRefused,
  whyNodeIsRefused,
  whyNotOnOrphan,
  whyOrphanIsRefused,
  whyRolesDiffer,
} from '../../kubernetes/adoption/refusals';
import { nodePath } from '../../kubernetes/cluster-client';
import { machineUidOf } from '../../kubernetes/identity';
import type { Node } from '../../kubernetes/objects';
import { accessOf } from '../../model/cluster/managed/state';
import { nameConflict } from '../../model/machine/names';
import { uid as uidSchema } from '../../model/manifests/fields';
import { messageOf, TenureError } from '../../model/problem';
import type { MachineRecord } from '../../model/stored/machine';
import type { DiscoveredInstance } from '../../providers/interface';
import type { Backend } from '../backend';
import type { Platforms } from '../backend/platforms';
import { refuseIf } from '../http/problems';

const DEADLINE_MS = 15_000;

/** Whether the instance has this installation's tag, and a UID that Temporal has no trace of. */
export async function isForgotten(backend: Backend, { owner }: DiscoveredInstance): Promise<boolean> {
  if (!owner?.isOurs || !uidSchema.safeParse(owner.uid).success) return false;
  return backend.use(async ({ machines, fleet }) => {
    const isListed = (await fleet.machines()).some(({ metadata }) => metadata.uid === owner.uid);
    return !isListed && !(await machines.hasSagas(owner.uid));
  });
}

/** Returns the UID for a machine that adopts an orphan. Any other adoption gets none, and its saga decides about it. */
export async function orphanedUid(
  backend: Backend,
  platforms: Platforms,
  machine: MachineRecord,
): Promise<string | undefined> {
  const { spec } = machine;
  if (!spec.adopt) return undefined;
  const driver = (await platforms.providers()).byName.get(spec.provider)?.driver;
  const [found] =
    (await withTimeout(driver?.discover?.(spec.adopt.instanceId), DEADLINE_MS, backend.clock).catch(
      () => [],
    )) ?? [];
  if (!found) return undefined;
  if (!(await isForgotten(backend, found))) {
    refuseIf(await backend.use(({ machines }) => whyOrphanIsRefused(found, machines)));
    return undefined;
  }
  // An adoption that failed later would use the orphan's UID up.
  refuseIf(whyInstanceIsRefused({ ...found, owner: undefined }));
  refuseIf(await whyNodeIsNotOrphans(backend, platforms, machine, found));
  return found.owner!.uid;
}

/** Makes the checks of the adoption's saga on the Node, while a refusal still changes nothing. */
async function whyNodeIsNotOrphans(
  backend: Backend,
  { clusters }: Platforms,
  { metadata: { name }, spec }: MachineRecord,
  orphan: DiscoveredInstance,
): Promise<string | undefined> {
  const cluster = spec.cluster && (await backend.use((store) => store.clusters.read(spec.cluster!)));
  if (!cluster) return undefined;
  const reading = clusters
    .get(accessOf(cluster))
    .api()
    .then((api) => api.find<Node>(nodePath(name)));
  const node = await withTimeout(reading, DEADLINE_MS, backend.clock).catch((error: unknown) => {
    throw new TenureError(502, `Cannot read the Node ${name} of ${spec.cluster}: ${messageOf(error)}`);
  });
  if (!node) return noSuchNode(cluster.metadata.name, name);
  const isMarked = machineUidOf(node) === orphan.owner!.uid;
  return (
    (isMarked ? undefined : await backend.use(({ machines }) => whyNodeIsRefused(node, machines))) ??
    whyRolesDiffer(node, cluster.spec, spec.roles) ??
    whyNotOnOrphan(node, orphan, orphan.owner!.uid)
  );
}

/** Two machines with one UID would be taken for each other, so the second is refused before it exists. */
export async function claimOrphan(backend: Backend, { metadata, spec }: MachineRecord): Promise<void> {
  const holders = await backend.use(({ machines }) => machines.holders(metadata.name));
  refuseIf(nameConflict(holders.filter((holder) => holder.metadata.uid !== metadata.uid)));
  const rival = await backend.use(({ adoptions }) => adoptions.take(metadata.uid, metadata));
  const { instanceId } = spec.adopt!;
  refuseIf(rival && claimedBy(rival, instanceId));
  // The claim passes on when its machine has ended, but a UID is used only once. A repeated request finds its own machine.
  if (holders.some((holder) => holder.metadata.uid === metadata.uid)) return;
  refuseIf(
    (await backend.use(({ machines }) => machines.hasSagas(metadata.uid))) &&
      `Another machine has adopted the instance ${instanceId} in the meantime.`,
  );
}
