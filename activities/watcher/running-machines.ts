import { isReady } from '../../kubernetes/objects';
import { refOf } from '../../model/machine/ref';
import { sentenceOf } from '../../model/problem';
import type { MachineRecord } from '../../model/stored/machine';
import type { Instance } from '../../providers/interface';
import type { ConfiguredProvider, Inventory, Lookup } from '../../providers/runtime/configured-provider';
import { addressesOf, apiStateOf } from '../../providers/runtime/states';
import type { Observation } from '../../workflows/messages/payloads';
import type { Dependencies } from '../dependencies';
import { whyEmptyListIsSuspect } from './empty-list-guard';

interface Check {
  record: MachineRecord;
  found?: Lookup;
  error?: string;
  /** Its instance has vanished, and nothing in its cluster says that it still runs. */
  isGone?: boolean;
}

/** Tells one provider's Running machines what has become of their instances. */
export class RunningMachines {
  /** The UIDs of the machines whose instances could not be looked up in the last sync. */
  private unreadable = new Set<string>();

  constructor(
    private readonly provider: ConfiguredProvider,
    private readonly dependencies: Dependencies,
  ) {}

  /** `unreadableRecords` counts its other machines. `onError` is called for each answer of the provider that cannot be relied on. */
  async sync(
    machines: MachineRecord[],
    unreadableRecords: number,
    inventory: Inventory,
    onError: (error: unknown) => void,
  ): Promise<void> {
    const running = machines.filter(({ status }) => status.phase === 'Running');
    const checks = await Promise.all(running.map((record) => this.lookUp(record, inventory, onError)));

    const suspicion =
      inventory.size === 0
        ? whyEmptyListIsSuspect(
            checks.map(({ found }) => found),
            unreadableRecords,
          )
        : undefined;
    if (suspicion) onError(suspicion);

    const unreadableBefore = this.unreadable;
    this.unreadable = new Set(checks.filter(({ error }) => error).map(({ record }) => record.metadata.uid));
    for (const { record, found, error, isGone } of checks) {
      const { metadata, status } = record;
      // One failed lookup may be chance, so only the second in a row is shown on the machine.
      if (error && unreadableBefore.has(metadata.uid) && !status.instanceError) {
        const { instanceState, addresses } = status;
        await this.signal(record, { instanceState, addresses, instanceError: error });
      } else if (isGone && !suspicion) {
        await this.signal(record, { instanceState: 'gone', addresses: [] });
      } else if (typeof found === 'object') await this.signalIfChanged(record, found);
    }
  }

  /** Tells each machine of its platform's first notice, and of an interruption that follows a maintenance. */
  async relayNotices(machines: MachineRecord[], inventory: Inventory): Promise<void> {
    const running = new Map(
      machines
        .filter(({ status }) => status.phase === 'Running')
        .map((record) => [record.status.instanceId, record]),
    );
    const instances = [...inventory.values()].flat().filter(({ id }) => running.has(id));
    if (instances.length === 0) return;
    for (const { id, ...notice } of (await this.provider.driver.notices?.(instances)) ?? []) {
      const record = running.get(id);
      if (record && ![notice.kind, 'interruption'].includes(record.status.notice?.kind ?? '')) {
        await this.signal(record, { notice });
      }
    }
  }

  /** An instance that is missing from the list is looked up directly, because a list can skip one. */
  private async lookUp(
    record: MachineRecord,
    inventory: Inventory,
    onError: (error: unknown) => void,
  ): Promise<Check> {
    const listed = inventory.get(record.metadata.uid)?.find(({ id }) => id === record.footprint.instance?.id);
    try {
      // Only a direct lookup checks whether a disk without its VM is still in use.
      const found =
        listed && listed.state !== 'leftoverDisk' ? listed : await this.provider.lookUp(refOf(record));
      if (found === 'vanished') return { record, found, ...(await this.askCluster(record)) };
      if (typeof found === 'string' || found.state !== 'leftoverDisk') return { record, found };
      // A VM that has moved to another hypervisor leaves a disk behind which it still uses.
      const { isGone, error } = await this.askCluster(record);
      return { record, found: isGone ? found : undefined, error };
    } catch (error) {
      onError(error);
      return { record, error: sentenceOf(error) };
    }
  }

  private async signalIfChanged(record: MachineRecord, instance: Instance): Promise<void> {
    const { status, footprint } = record;
    const { id, state } = instance;
    const addresses = addressesOf(instance, footprint);
    const instanceState = apiStateOf(state);
    const isSame =
      id === status.instanceId &&
      instanceState === status.instanceState &&
      addresses.join() === status.addresses.join();
    if (!isSame || status.instanceError) {
      await this.signal(record, { instanceId: id, instanceState, addresses });
    }
  }

  private signal({ metadata }: MachineRecord, seen: Omit<Observation, 'uid'>): Promise<void> {
    return this.dependencies.store.machines.observe(metadata.name, { uid: metadata.uid, ...seen });
  }

  /** A VM can keep running after its platform has lost track of it. If it is really gone, its Node soon stops being Ready. */
  private async askCluster(record: MachineRecord): Promise<Pick<Check, 'isGone' | 'error'>> {
    const ref = refOf(record);
    try {
      const node = ref.cluster && (await this.dependencies.clusters.of(ref).nodeOf(ref));
      return { isGone: !node || !isReady(node) };
    } catch (error) {
      return {
        error: `Its provider has no trace of it, but its cluster cannot be read to confirm that it has stopped. If you know that it is gone, delete the machine. ${sentenceOf(error)}`,
      };
    }
  }
}
