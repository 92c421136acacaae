import { kernel } from '../kernel';
import type { Host } from '../world/host';
import { labelOf } from '../world/records';
import type { Ledger } from './ledger';

/** At most one instance ever boots for a UID, and a name's next machine makes nothing while the last one has anything. */
export function checkCreates(ledger: Ledger) {
  const { world } = ledger;
  const booted = new Map<string, { host: Host; at: number }>();
  const lastOfName = new Map<string, { host: Host; uid: string }>();

  world.on('userDataStarted', (host) => {
    const entry = ledger.of(host);
    if (!entry || (host.madeBy !== 'tenure' && !host.isBareMetal)) return;
    const { uid, name } = entry.record.metadata;
    const first = booted.get(uid);
    // A restore takes a create back to before an instance that has ended since, of which nothing can tell it.
    const isForgotten = first && first.at <= ledger.restoredAt && !ledger.belongsTo(first.host, uid);
    if (first && !isForgotten) {
      world.violate('create once', `${host} boots for ${labelOf(entry.record)}, as ${first.host} has.`, name);
    }
    booted.set(uid, { host, at: kernel.played });
    checkName(host, uid, name);
    lastOfName.set(name, { host, uid });
  });

  function checkName(host: Host, uid: string, name: string) {
    const last = lastOfName.get(name);
    if (!last || last.uid === uid || !ledger.belongsTo(last.host, last.uid)) return;
    const { state, record } = ledger.entries.get(last.uid)!;
    const isLetGo = state === 'deleted' && (record.deletion?.keep || record.status.leftovers.length > 0);
    // A VM whose tags somebody had taken off has looked gone.
    if (ledger.isTamperedWith(last.host)) return;
    if (state === 'forgotten' || isLetGo || record.metadata.name !== name) return;
    world.violate(
      'one holder per name',
      `${host} boots while ${last.host} of ${labelOf(record)} is there.`,
      name,
    );
  }

  world.on('machineChanged', (record, before) => {
    const { name, uid } = record.metadata;
    if (record.status.phase !== 'Provisioning' || before?.status.phase === 'Provisioning') return;
    for (const other of world.records.machines.values()) {
      if (other.metadata.name !== name || other.metadata.uid === uid || other.status.phase === 'Pending') {
        continue;
      }
      world.violate(
        'one holder per name',
        `${labelOf(record)} begins while ${labelOf(other)} has the name.`,
        name,
      );
    }
  });
}
