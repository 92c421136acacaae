// Compares one provider's instances with the records of its machines. It changes nothing in either.
import pLimit from 'p-limit';
import { refOf } from '../../model/machine/ref';
import type { UnreadableMachine } from '../../model/machine/unreadable';
import type { MachineRecord } from '../../model/stored/machine';
import type { DiscoveredInstance, Instance } from '../../providers/interface';
import { type ConfiguredProvider, type Inventory, isGone } from '../../providers/runtime/configured-provider';
import type { Store } from '..';

export type Finding =
  /** The instance has this installation's tag, and a UID of which Temporal has no trace. */
  | { type: 'unknown'; instance: Instance }
  /** The host has the mark of a machine, and no claim for that. */
  | { type: 'marked'; host: DiscoveredInstance }
  /** A machine's host does not answer, so its mark cannot be read. */
  | { type: 'unreachable'; host: DiscoveredInstance }
  /** The machine's instance no longer exists, or exists without its tags, or was never recorded and does not exist. */
  | { type: 'gone' | 'released' | 'unmade'; machine: MachineRecord };

const LOOKUPS_AT_ONCE = 8;

/** Whether the platform lists the instance that the machine has recorded, and is not deleting it. */
export function isListed({ metadata, footprint }: MachineRecord, inventory: Inventory): boolean {
  const instance = inventory.get(metadata.uid)?.find(({ id }) => id === footprint.instance?.id);
  return instance !== undefined && exists(instance);
}

const exists = ({ state }: Pick<Instance, 'state'>): boolean =>
  !['terminating', 'leftoverDisk', 'gone'].includes(state);

/**
 * Compares `machines`, which must have been read before this call, so that the provider's list is the newer of the two.
 * `fleet` has those of every provider, because two providers on one account list each other's instances. Nothing is
 * found about an instance with the name of a machine that is `unreadable`.
 */
export async function findingsOn(
  store: Store,
  provider: ConfiguredProvider,
  machines: MachineRecord[],
  fleet: MachineRecord[],
  unreadable: UnreadableMachine[] = [],
): Promise<Finding[]> {
  const inventory = await provider.inventory.next(0);
  const known = new Set(fleet.map(({ metadata }) => metadata.uid));
  const limit = pLimit(LOOKUPS_AT_ONCE);

  async function ofInstance(instance: Instance): Promise<Finding[]> {
    // The list of machines lags, and has no Deleted ones.
    const { uid, name } = instance;
    if (unreadable.some((each) => each.name === name)) return [];
    const isKnown = (await store.machines.hasSagas(uid)) || (await store.machines.readByUid(uid, name));
    return isKnown ? [] : [{ type: 'unknown', instance }];
  }

  async function ofMachine({ metadata: { name, uid } }: MachineRecord): Promise<Finding[]> {
    const machine = await store.machines.read(name, uid);
    if (!machine || machine.status.phase === 'Deleted' || machine.deletion?.keep) return [];
    const type = await whatDiffers(provider, machine, inventory);
    return type ? [{ type, machine }] : [];
  }

  const strangers = [...inventory.values()]
    .flat()
    .filter((instance) => !known.has(instance.uid) && exists(instance) && instance.state !== 'quarantined');
  const findings = await Promise.all([
    ...machines.filter((each) => !isListed(each, inventory)).map((each) => limit(() => ofMachine(each))),
    ...strangers.map((each) => limit(() => ofInstance(each))),
  ]);
  return findings.flat();
}

/** A provider of hosts makes its list from Tenure's own claims, so only the hosts themselves can contradict the records. */
export async function findingsOnHosts(
  { type, driver }: ConfiguredProvider,
  machines: MachineRecord[],
): Promise<Finding[]> {
  const hosts = (type.hosts && (await driver.discover?.())) ?? [];
  return hosts.flatMap((host): Finding[] => {
    const { id, owner, unreachable } = host;
    if (owner?.isOurs) {
      // A quarantined host has no machine and may be off for good. Its clean-up checks its mark.
      const isInUse = machines.some(({ metadata }) => metadata.uid === owner.uid);
      return unreachable && isInUse ? [{ type: 'unreachable', host }] : [];
    }
    const machine = machines.find(
      ({ status, footprint }) => status.phase === 'Running' && footprint.instance?.id === id,
    );
    if (machine) return [unreachable ? { type: 'unreachable', host } : { type: 'released', machine }];
    return owner ? [{ type: 'marked', host }] : [];
  });
}

/** Asks the platform whether the machine's instance is gone, or exists without its tags. Throws if it cannot tell. */
export async function howInstanceWasLost(
  provider: ConfiguredProvider,
  machine: MachineRecord,
): Promise<'gone' | 'released' | undefined> {
  const { instance } = machine.footprint;
  if (!instance) return undefined;
  if (!provider.type.hosts && !isGone(await provider.lookUp(refOf(machine)))) return undefined;
  // A lookup does not find an instance that has lost its tags either.
  const [found] = (await provider.driver.discover?.(instance.id)) ?? [];
  if (!found || !exists(found)) return provider.type.hosts ? undefined : 'gone';
  const isOwn = found.owner?.isOurs && found.owner.uid === machine.metadata.uid;
  return isOwn || found.unreachable ? undefined : 'released';
}

async function whatDiffers(
  provider: ConfiguredProvider,
  machine: MachineRecord,
  inventory: Inventory,
): Promise<'gone' | 'released' | 'unmade' | undefined> {
  const { metadata, status, footprint } = machine;
  // A create that has forgotten its instance finds it again by the UID, and so does a watcher if the ID has changed.
  if (inventory.get(metadata.uid)?.some(exists)) return undefined;
  const isLive = ['Pending', 'Provisioning', 'Running'].includes(status.phase);
  if (!footprint.instance) return isLive ? 'unmade' : undefined;
  if (footprint.clean) return undefined;

  await provider.assertSameAccount(refOf(machine));
  // A list can skip an instance, and only a discovery shows one that has lost its tags.
  if (!provider.driver.discover) {
    return isLive && isGone(await provider.lookUp(refOf(machine))) ? 'gone' : undefined;
  }
  const [found] = await provider.driver.discover(footprint.instance.id);
  if (!found || !exists(found)) return isLive ? 'gone' : undefined;
  return found.owner?.isOurs && found.owner.uid === metadata.uid ? undefined : 'released';
}
