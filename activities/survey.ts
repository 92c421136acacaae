import type { Orphan } from '../model/provider';
import type { MachineRecord } from '../model/record';
import { subjectOf } from '../model/subject';
import type { Services } from '.';
import { isReady } from './kubernetes/objects';
import type { Inventory, Platform } from './platform';
import type { Instance } from './providers/provider';
import { sentenceOf } from './runtime';
import { asOrphan, fateOf, removeStray } from './strays';

export interface Findings {
  orphans: Orphan[];
  /** Why the provider's answers cannot be relied on, if they cannot. */
  trouble?: string;
}

type Found = Instance | 'vanished' | 'unseen';

/**
 * One round of a provider's watcher: tells Running machines what became of their instances, and deals
 * with instances that no machine claims. `machines` must have been read before this begins, so that the
 * provider's list is the newer of the two.
 */
export async function survey(
  platform: Platform,
  services: Services,
  machines: MachineRecord[],
): Promise<Findings> {
  const { store } = services;
  const inventory = await platform.inventory.next(500);
  const troubles: string[] = [];
  const noting = (error: unknown): void => void troubles.push(sentenceOf(error));

  await checkRunning(platform, services, machines, inventory, noting).catch(noting);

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
      platform.inBackground(instance.id, () => removeStray(services, platform, instance, machine));
    if (fate === 'report' || resists) orphans.push(asOrphan(platform.name, instance));
  }
  return { orphans: await store.watchers.withProgress(orphans), trouble: troubles[0] };
}

async function checkRunning(
  platform: Platform,
  services: Services,
  machines: MachineRecord[],
  inventory: Inventory,
  noting: (error: unknown) => void,
): Promise<void> {
  const sightings = await Promise.all(
    machines
      .filter(({ status }) => status.phase === 'Running')
      .map(async (record): Promise<{ record: MachineRecord; found?: Found; error?: string }> => {
        const listed = inventory
          .get(record.metadata.uid)
          ?.find(({ id }) => id === record.footprint.instance?.id);
        try {
          return { record, found: listed ?? (await platform.lookUp(subjectOf(record))) };
        } catch (error) {
          noting(error);
          return { record, error: sentenceOf(error) };
        }
      }),
  );

  const amnesia = inventory.size === 0 ? amnesiaIn(sightings.map(({ found }) => found)) : undefined;
  if (amnesia) noting(amnesia);

  const failedBefore = platform.unreadable;
  platform.unreadable = new Set(
    sightings.filter(({ error }) => error).map(({ record }) => record.metadata.uid),
  );
  for (const { record, found, error } of sightings) {
    const { metadata, status } = record;
    const observe = (
      seen: Pick<typeof status, 'instanceId' | 'instanceState' | 'instanceError' | 'addresses'>,
    ): Promise<void> => services.store.machines.observe(metadata.name, { uid: metadata.uid, ...seen });
    // One failed lookup may be chance.
    if (error && failedBefore.has(metadata.uid) && !status.instanceError) {
      await observe({
        instanceState: status.instanceState,
        addresses: status.addresses,
        instanceError: error,
      });
    }
    if (!found || found === 'unseen') continue;
    if (found === 'vanished') {
      if (!amnesia && !(await hasReadyNode(services, record))) {
        await observe({ instanceState: 'gone', addresses: [] });
      }
      continue;
    }
    const { id, state, addresses } = found;
    const isSame =
      id === status.instanceId &&
      state === status.instanceState &&
      addresses.join() === status.addresses.join();
    if (!isSame || status.instanceError) await observe({ instanceId: id, instanceState: state, addresses });
  }
}

/** A VM that its platform has lost track of can run on. If it is really gone, its Node soon stops being Ready. */
async function hasReadyNode({ clusters }: Services, record: MachineRecord): Promise<boolean> {
  const subject = subjectOf(record);
  const node =
    subject.cluster &&
    (await clusters
      .of(subject)
      .nodeOf(subject)
      .catch(() => undefined));
  return node !== undefined && isReady(node);
}

/** Why an empty list cannot be believed, given the direct lookups. Then finding no trace of an instance means nothing either. */
function amnesiaIn(lookups: (Found | undefined)[]): string | undefined {
  const existing = lookups.filter((found) => typeof found === 'object' && found.state !== 'gone').length;
  if (existing > 0) return `It lists no instances, although ${existing} exist.`;
  // Platforms lose their memory more often than every machine is deleted and purged at once.
  const traceless = lookups.filter((found) => typeof found === 'string').length;
  return traceless > 1
    ? `It lists no instances, and has no trace of ${traceless} that were running.`
    : undefined;
}
