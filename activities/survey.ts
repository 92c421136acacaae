import type { Orphan } from '../model/provider';
import type { MachineRecord } from '../model/record';
import { subjectOf } from '../model/subject';
import type { Store } from '../store';
import type { Dependencies } from '.';
import type { Clusters } from './kubernetes/cluster-access';
import { liftFence } from './kubernetes/fence';
import type { Inventory, Platform } from './platform';
import type { Instance } from './providers/provider';
import { sentenceOf } from './runtime';

export interface Findings {
  orphans: Orphan[];
  /** Why the provider's answers cannot be relied on, if they cannot. */
  trouble?: string;
}

/**
 * One round of a provider's watcher: tells Running machines what became of their instances, and deals
 * with instances that no machine claims. `machines` must have been read before this begins, so that the
 * provider's list is the newer of the two.
 */
export async function survey(
  platform: Platform,
  { store, clusters }: Dependencies,
  machines: MachineRecord[],
): Promise<Findings> {
  const inventory = await platform.inventory.next(500);
  const troubles: string[] = [];
  const noting = (error: unknown): void => void troubles.push(sentenceOf(error));

  await checkRunning(platform, store, machines, inventory, noting).catch(noting);

  const byUid = new Map(machines.map((record) => [record.metadata.uid, record]));
  const orphans: Orphan[] = [];
  const strays = [...inventory.values()]
    .flat()
    .filter((instance) => fateOf(instance, byUid.get(instance.uid)) !== 'keep');
  for (const instance of strays) {
    // The list of machines lags. Nothing is destroyed or reported on less than a consistent read.
    const machine = await store.machines.read(
      byUid.get(instance.uid)?.metadata.name ?? instance.name,
      instance.uid,
    );
    const fate = fateOf(instance, machine);
    const resists =
      fate === 'destroy' &&
      instance.state !== 'terminating' &&
      platform.inBackground(instance.id, () => removeStray(platform, clusters, instance, machine));
    if (fate === 'report' || resists) {
      const { id, name, uid, state } = instance;
      orphans.push({ provider: platform.name, instanceId: id, name, uid, state });
    }
  }
  return { orphans, trouble: troubles[0] };
}

/** A host that was fenced, and now is clean, may be used for anything again. */
async function removeStray(
  { provider }: Platform,
  clusters: Clusters,
  instance: Instance,
  machine: MachineRecord | undefined,
): Promise<void> {
  await provider.destroy(instance);
  if (
    instance.state !== 'quarantined' ||
    !machine?.footprint.cluster ||
    (await provider.get(instance.uid, instance.id))
  ) {
    return;
  }
  const subject = subjectOf(machine);
  await liftFence(await clusters.of(subject).apiFor(subject), subject);
}

/** What becomes of an instance with this installation's tag, given the machine with its UID. */
export function fateOf(
  instance: Instance,
  machine: MachineRecord | undefined,
): 'keep' | 'destroy' | 'report' {
  // A host can be off for longer than Temporal remembers its machine.
  if (instance.state === 'quarantined') return 'destroy';
  if (!machine) return 'report';
  const { status, footprint } = machine;
  if (status.phase === 'Deleted' || (status.phase === 'Failed' && footprint.clean)) return 'destroy';
  if (!footprint.instance || footprint.instance.id === instance.id) return 'keep';
  return instance.state === 'held' || instance.state === 'remnant' ? 'destroy' : 'report';
}

async function checkRunning(
  platform: Platform,
  store: Store,
  machines: MachineRecord[],
  inventory: Inventory,
  noting: (error: unknown) => void,
): Promise<void> {
  const sightings = machines
    .filter(({ status }) => status.phase === 'Running')
    .map((record): { record: MachineRecord; found: Instance | 'vanished' | 'unseen' | void } => ({
      record,
      found: inventory.get(record.metadata.uid)?.find(({ id }) => id === record.footprint.instance?.id),
    }));
  const unlisted = sightings.filter(({ found }) => !found);
  await Promise.all(
    unlisted.map(async (each) => (each.found = await platform.lookUp(subjectOf(each.record)).catch(noting))),
  );

  const amnesia = inventory.size === 0 ? amnesiaIn(sightings.map(({ found }) => found)) : undefined;
  if (amnesia) noting(amnesia);

  for (const { record, found } of sightings) {
    if (!found || found === 'unseen' || (found === 'vanished' && amnesia)) continue;
    const { state, addresses } = found === 'vanished' ? { state: 'gone' as const, addresses: [] } : found;
    const { metadata, status } = record;
    if (state === status.instanceState && addresses.join() === status.addresses.join()) continue;
    await store.machines.observe(metadata.name, { uid: metadata.uid, instanceState: state, addresses });
  }
}

/** Why an empty list cannot be believed, given the direct lookups. Then finding no trace of an instance means nothing either. */
function amnesiaIn(lookups: (Instance | string | void)[]): string | undefined {
  const existing = lookups.filter((found) => typeof found === 'object' && found.state !== 'gone').length;
  if (existing > 0) return `It lists no instances, although ${existing} exist.`;
  // Platforms lose their memory more often than every machine is deleted and purged at once.
  const traceless = lookups.filter((found) => typeof found === 'string').length;
  return traceless > 1
    ? `It lists no instances, and has no trace of ${traceless} that were running.`
    : undefined;
}
