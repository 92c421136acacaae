import { kernel } from '../kernel';
import type { Host } from '../world/host';
import { Cloud } from '../world/platforms/cloud';
import { labelOf } from '../world/records';
import { type Ledger, RACE_MS } from './ledger';

/** Tenure gives no host an address that another has, and no instance to two machines. */
export function checkUniqueness(ledger: Ledger) {
  const { world } = ledger;
  const since = new WeakMap<Host, number>();

  /** This one is by the calendar. */
  const madeAt = new WeakMap<Host, number>();
  const madeInOutage = new WeakSet<Host>();

  /** Credentials that open another account hide a host as an outage does. */
  function linksTo({ provider }: Host) {
    const platform = world.platforms.get(provider);
    return [platform?.link ?? [], platform instanceof Cloud ? platform.account : []].flat();
  }

  /**
   * Nothing can have shown Tenure a host that was made on another platform during an outage that has lasted since, or
   * between its watcher's last round and that outage.
   */
  function isUnknowable(other: Host, host: Host) {
    if (other.provider === host.provider) return false;
    return linksTo(other).some(
      ({ state, awayAt, backAt }) =>
        (madeInOutage.has(other) || awayAt - madeAt.get(other)! <= RACE_MS) &&
        (state !== 'up' || backAt >= ledger.of(host)!.seenAt),
    );
  }

  world.on('hostBooted', (host) => {
    if (since.has(host)) return;
    since.set(host, kernel.played);
    madeAt.set(host, kernel.now);
    if (linksTo(host).some(({ state }) => state !== 'up')) madeInOutage.add(host);
  });
  world.on('userDataStarted', (host) => {
    const entry = host.madeBy === 'tenure' && ledger.of(host);
    if (!entry || !entry.record.spec.addressPool) return;
    for (const other of world.hosts) {
      const address =
        other !== host && other.isOn && other.addresses.find((each) => host.addresses.includes(each));
      // Somebody may have taken the address after the machine had leased it.
      if (!address || since.get(other)! >= entry.seenAt || isUnknowable(other, host)) continue;
      const message = `${host} gets the address ${address}, which ${other} has.`;
      world.violate('no address is used twice', message, host.name, other.name);
    }
  });

  world.on('machineChanged', (record, before) => {
    const { metadata, status, footprint, spec } = record;
    if (before && before.metadata.name !== metadata.name) {
      const message = `${labelOf(record)} and ${labelOf(before)} have one UID.`;
      world.violate('no instance has two machines', message, metadata.name, before.metadata.name);
    }
    if (!spec.adopt || status.phase !== 'Running' || before?.status.phase === 'Running') return;
    const host = ledger.hostsOf(metadata.uid).find(({ id }) => id === footprint.instance?.id);
    for (const other of host && !ledger.isTamperedWith(host) ? world.records.machines.values() : []) {
      const isSame = other.spec.provider === spec.provider && other.footprint.instance?.id === host!.id;
      if (!isSame || other === record || other.status.phase !== 'Running') continue;
      const message = `${labelOf(record)} and ${labelOf(other)} both have ${host}.`;
      world.violate('no instance has two machines', message, metadata.name, other.metadata.name);
    }
  });
}
