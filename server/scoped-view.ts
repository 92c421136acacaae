// What a confined token sees of the things that teams share.
import type { AddressPool } from '../model/addresses/schema';
import type { Change } from '../model/events';
import type { Host } from '../model/host';
import type { MachineSpec } from '../model/machine';
import type { ProviderStatus } from '../model/provider';
import {
  hasCluster,
  hasProvider,
  includes,
  isConfined,
  placeOfMachine,
  placeOfPool,
  placeOnProvider,
  type Scope,
} from '../model/scope';

/** The spec of each machine that the token can see, by UID. */
export type OwnMachines = ReadonlyMap<string, MachineSpec>;

export function ownMachines(
  scope: Scope,
  machines: Iterable<{ metadata: { uid: string }; spec: MachineSpec }>,
): OwnMachines {
  const own = [...machines].filter(({ spec }) => includes(scope, placeOfMachine(spec)));
  return new Map(own.map(({ metadata, spec }) => [metadata.uid, spec]));
}

/** A provider's message and its counts may be about the machines of any cluster. */
export function providerIn(
  scope: Scope,
  own: OwnMachines,
  provider: ProviderStatus,
): ProviderStatus | undefined {
  if (!hasProvider(scope, provider.name)) return undefined;
  if (!scope.clusters) return provider;
  const machines = [...own.values()].filter((spec) => spec.provider === provider.name).length;
  return {
    ...provider,
    machines,
    orphans: 0,
    message: provider.state === 'Unreachable' ? 'Ask an admin for the cause.' : '',
  };
}

export function hostIn(scope: Scope, own: OwnMachines, host: Host): Host | undefined {
  const isShown = !scope.clusters || !host.machine || own.has(host.machine.uid);
  return hasProvider(scope, host.provider) && isShown ? host : undefined;
}

export function addressPoolIn(scope: Scope, own: OwnMachines, pool: AddressPool): AddressPool {
  if (!isConfined(scope)) return pool;
  return {
    ...pool,
    status: { ...pool.status, leases: pool.status.leases.filter(({ uid }) => own.has(uid)) },
  };
}

/** Returns the part of the event stream's items that the token sees. An item that it sees whole stays the same object. */
export function itemsIn(scope: Scope, items: Map<string, Change>): Map<string, Change> {
  if (!isConfined(scope)) return items;
  const own = ownMachines(
    scope,
    [...items.values()].flatMap(({ kind, item }) => (kind === 'machine' ? [item] : [])),
  );
  const seen = ({ kind, key, item }: Change): Change['item'] | undefined | false => {
    switch (kind) {
      case 'machine':
        return own.has(key) && item;
      case 'pool':
        return includes(scope, placeOfPool(item.spec)) && item;
      case 'cluster':
        return hasCluster(scope, item.metadata.name) && item;
      case 'provider':
        return providerIn(scope, own, item);
      case 'host':
        return hostIn(scope, own, item);
      case 'orphan':
        return includes(scope, placeOnProvider(item.provider)) && item;
    }
  };
  return new Map(
    [...items].flatMap(([id, change]): [string, Change][] => {
      const item = seen(change);
      return item ? [[id, item === change.item ? change : ({ ...change, item } as Change)]] : [];
    }),
  );
}
