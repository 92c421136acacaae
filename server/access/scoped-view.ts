// What a confined token sees of the things that teams share.
import { clusterFacts, hasEveryProvider, ownsCluster, type Resources } from '../../model/access/clusters';
import {
  hasCluster,
  hasProvider,
  includes,
  isConfined,
  type NamedScope,
  placeOfMachine,
  placeOfPool,
  placeOnProvider,
  type Scope,
} from '../../model/access/scope';
import type { AddressPool } from '../../model/addresses/schema';
import type { Cluster } from '../../model/cluster/schema';
import type { Change } from '../../model/kinds/events';
import type { MachineSpec } from '../../model/machine/schema';
import type { Host } from '../../model/provider/host';
import type { ProviderStatus } from '../../model/provider/schema';

export const ASK_AN_ADMIN = 'Ask an admin for the cause.';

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
  if (!isConfined(scope)) return provider;
  if (!scope.clusters) return { ...provider, orphans: 0 };
  const machines = [...own.values()].filter((spec) => spec.provider === provider.name).length;
  return {
    ...provider,
    machines,
    orphans: 0,
    message: provider.state === 'Unreachable' ? ASK_AN_ADMIN : '',
  };
}

export function hostIn(scope: Scope, own: OwnMachines, host: Host): Host | undefined {
  const isShown = !host.machine || own.has(host.machine.uid) || hasCluster(scope, host.cluster);
  return hasProvider(scope, host.provider) && isShown ? host : undefined;
}

export function addressPoolIn(scope: Scope, own: OwnMachines, pool: AddressPool): AddressPool {
  if (!isConfined(scope)) return pool;
  const { size, free, leases } = pool.status;
  // The last change is left out, because it can name another team's machine.
  return { ...pool, status: { size, free, leases: leases.filter(({ uid }) => own.has(uid)) } };
}

/** If the cluster has machines on other providers too, its counts and messages may be about those. */
export function clusterIn(scope: NamedScope, all: Resources, cluster: Cluster): Cluster | undefined {
  if (!isConfined(scope)) return cluster;
  const facts = clusterFacts(cluster.metadata.name, cluster, all);
  if (!ownsCluster(scope, facts)) return undefined;
  if (hasEveryProvider(scope, facts)) return cluster;
  const { phase, state, foundedAt, version, stalled, waitingFor } = cluster.status;
  const own = all.machines.filter(
    ({ spec }) => spec.cluster === facts.name && hasProvider(scope, spec.provider),
  );
  return {
    ...cluster,
    status: {
      phase,
      state,
      foundedAt,
      version,
      stalled,
      machines: own.length,
      message: state === 'Unreachable' ? ASK_AN_ADMIN : '',
      waitingFor: waitingFor && ASK_AN_ADMIN,
    },
  };
}

/** Returns the part of the event stream's items that the token sees. An item that it sees whole stays the same object. */
export function itemsIn(scope: NamedScope, items: Map<string, Change>): Map<string, Change> {
  if (!isConfined(scope)) return items;
  const machines = [...items.values()].flatMap(({ kind, item }) => (kind === 'machine' ? [item] : []));
  const pools = [...items.values()].flatMap(({ kind, item }) => (kind === 'pool' ? [item] : []));
  const own = ownMachines(scope, machines);
  const seen = ({ kind, key, item }: Change): Change['item'] | undefined | false => {
    switch (kind) {
      case 'machine':
        return own.has(key) && item;
      case 'pool':
        return includes(scope, placeOfPool(item.spec)) && item;
      case 'cluster':
        return clusterIn(scope, { machines, pools }, item);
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
