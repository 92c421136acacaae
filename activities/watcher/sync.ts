import { PAUSED } from '../../model/installation/pause';
import { asOwner } from '../../model/machine/record';
import { whyUnlisted } from '../../model/machine/unreadable';
import { sentenceOf } from '../../model/problem';
import type { Orphan } from '../../model/provider/schema';
import type { CurrentMachine, MachineRecord } from '../../model/stored/machine';
import type { ProviderReport } from '../../model/stored/providers';
import type { Instance } from '../../providers/interface';
import type { ConfiguredProvider, Inventory } from '../../providers/runtime/configured-provider';
import { isListed } from '../../store/comparison/findings';
import type { PartOfFleet } from '../../store/fleet';
import { ignoreUnreadable } from '../../store/unreadable';
import type { Services } from '../services';
import { asOrphan, orphanAction, removeOrphan } from './orphans';
import { RunningMachines } from './running-machines';

/** The limit keeps a report within Temporal's limit on the size of a payload. */
const ORPHANS_LISTED = 1_000;

export interface SyncResult extends Pick<ProviderReport, 'orphans' | 'orphanAddresses' | 'orphanScope'> {
  /** Why the provider's answers cannot be relied on, if they cannot. */
  error?: string;
  /** What does not work, although the machines are watched. */
  warning?: string;
}

/** Compares one provider's instances with its machines. */
export class ProviderSync {
  private readonly running: RunningMachines;
  /** The IDs of the orphans that are being removed in the background. */
  private readonly removing = new Set<string>();
  /** The IDs of the orphans whose last removal has failed. */
  private readonly failed = new Set<string>();

  constructor(
    private readonly provider: ConfiguredProvider,
    private readonly services: Services,
  ) {
    this.running = new RunningMachines(provider, services);
  }

  /** The machines must have been read before this call, so that the provider's list is the newer of the two. */
  async run({ readable: machines, unreadable }: PartOfFleet): Promise<SyncResult> {
    const inventory = await this.provider.inventory.next(500);
    await this.services.laterWork.catchUp(this.provider);
    const errors: string[] = [];
    const onError = (error: unknown): void => void errors.push(sentenceOf(error));
    // After a restore, a missing instance is a difference for a person to settle, and neither a failure nor an outage.
    const { restore } = (await this.services.store.pause.current()) ?? {};
    const watched = restore ? machines.filter((machine) => isListed(machine, inventory)) : machines;
    await this.running.sync(watched, unreadable.length, inventory, onError).catch(onError);
    // The notices may need permissions that an installation has not been given.
    const warning = await this.running.relayNotices(machines, inventory).then(
      () => undefined,
      (error: unknown) => `Its notices of interruptions and maintenance cannot be read. ${sentenceOf(error)}`,
    );
    const orphans = (await this.syncOrphans(machines, inventory)).slice(0, ORPHANS_LISTED);
    return {
      orphans: await this.services.store.watchers.withProgress(orphans),
      orphanAddresses: await this.addressesOf(orphans, inventory),
      orphanScope: orphans.length > 0 ? await this.provider.accountId() : undefined,
      error: errors[0],
      warning: unreadable[0] ? whyUnlisted(unreadable[0]) : warning,
    };
  }

  /** Each change to a report costs history, so the list leaves out what a guest reports beside its static address. */
  private async addressesOf(orphans: Orphan[], inventory: Inventory): Promise<SyncResult['orphanAddresses']> {
    const byId: Record<string, string[]> = {};
    for (const { uid, instanceId } of this.provider.type.staticAddresses ? orphans : []) {
      const instance = inventory.get(uid)!.find(({ id }) => id === instanceId)!;
      const addresses = instance.staticAddress
        ? [instance.staticAddress]
        : // An address that cannot be read stays unknown, which makes a lease wait.
          await this.provider.addressesOfOrphan(instance).catch(() => undefined);
      if (addresses) byId[instanceId] = [...addresses].sort();
    }
    return byId;
  }

  /** Starts to remove the orphans that are known to be unwanted. Returns those that a person should look at. */
  private async syncOrphans(machines: MachineRecord[], inventory: Inventory): Promise<Orphan[]> {
    const byUid = new Map(machines.map((record) => [record.metadata.uid, record]));
    const orphans: Orphan[] = [];
    for (const instance of [...inventory.values()].flat()) {
      const listed = byUid.get(instance.uid);
      if (orphanAction(instance, asOwner(listed)) === 'keep') continue;
      // The list of machines lags, so an instance is destroyed or reported only after a consistent read.
      const read = await this.services.store.machines
        .readByUid(instance.uid, listed?.metadata.name ?? instance.name)
        .then((machine) => ({ machine: asOwner(machine) }), ignoreUnreadable);
      // A machine that cannot be read may claim it.
      if (!read) continue;
      const { machine } = read;
      const action = orphanAction(instance, machine);
      const removes = (action === 'destroy' || action === 'release') && instance.state !== 'terminating';
      if (removes && (await this.services.store.pause.current())) {
        if (action === 'destroy') {
          orphans.push({ ...asOrphan(this.provider.name, instance), waitingFor: PAUSED });
        }
        continue;
      }
      if (action === 'report' || (removes && this.failed.has(instance.id))) {
        orphans.push(asOrphan(this.provider.name, instance));
      }
      if (removes) this.removeInBackground(instance, machine);
    }
    return orphans;
  }

  private removeInBackground(instance: Instance, machine: CurrentMachine | undefined): void {
    const { id } = instance;
    if (this.removing.has(id)) return;
    this.removing.add(id);
    void removeOrphan(this.services, this.provider, instance, machine)
      .then(
        () => this.failed.delete(id),
        () => this.failed.add(id),
      )
      .finally(() => this.removing.delete(id));
  }
}
