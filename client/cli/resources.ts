import type { AddressPool } from '../../model/addresses/schema';
import { clusterHeadline, headline, poolHeadline, versionsOf } from '../../model/attention';
import type { Cluster } from '../../model/cluster';
import type { Host } from '../../model/host';
import type { Machine } from '../../model/machine';
import { providersOf } from '../../model/pool/placements';
import type { Pool } from '../../model/pool/schema';
import { TenureError } from '../../model/problem';
import type { Orphan, ProviderStatus } from '../../model/provider';
import { formatLabels } from '../../model/text';
import type { MachineQuery } from '../machines';
import type { Tenure } from '../tenure';
import { age } from './output';

export interface Selection extends MachineQuery {
  uid?: string;
}

/** How `tenure get` fetches and shows one kind of resource. */
export interface Resource<Item = unknown> {
  list(tenure: Tenure, selection: Selection): Promise<Item[]>;
  /** If this is left out, the item is picked from the list. */
  get?(tenure: Tenure, name: string, selection: Selection): Promise<Item>;
  name(item: Item): string;
  /** A heading that ends in `*` is shown only by `-o wide`. */
  columns: Record<string, (item: Item) => string | number | undefined>;
}

const machines: Resource<Machine> = {
  list: (tenure, { phase, provider, pool, cluster, labelSelector }) =>
    tenure.machines.list({ phase, provider, pool, cluster, labelSelector }),
  get: (tenure, name, { uid }) => tenure.machines.get(name, { uid }),
  name: ({ metadata }) => metadata.name,
  columns: {
    NAME: ({ metadata }) => metadata.name,
    PHASE: ({ status }) => status.phase,
    PROVIDER: ({ spec }) => spec.provider,
    INSTANCE: ({ status }) => status.instanceId,
    ADDRESS: ({ status }) => status.addresses[0],
    AGE: ({ metadata }) => age(metadata.creationTimestamp),
    'CLUSTER*': ({ spec }) => spec.cluster,
    'ROLES*': ({ spec }) => spec.cluster && spec.roles?.join(),
    'VERSION*': ({ status }) => status.version,
    'STATE*': ({ status }) => status.instanceState,
    'UID*': ({ metadata }) => metadata.uid,
    'LABELS*': ({ metadata }) => formatLabels(metadata.labels),
    DETAIL: headline,
  },
};

const pools: Resource<Pool> = {
  list: (tenure, selection) => tenure.pools.list(selection),
  get: (tenure, name) => tenure.pools.get(name),
  name: ({ metadata }) => metadata.name,
  columns: {
    NAME: ({ metadata }) => metadata.name,
    DESIRED: ({ status }) => status.desired,
    READY: ({ status }) => status.ready,
    UPDATED: ({ status }) => status.updated,
    FAILED: ({ status }) => status.failed,
    AGE: ({ metadata }) => age(metadata.creationTimestamp),
    'PROVIDER*': ({ spec }) => providersOf(spec).join(),
    'CLUSTER*': ({ spec }) => spec.template.cluster,
    'NAMING*': ({ spec }) => spec.naming,
    'CHANGED*': ({ status: { lastChange } }) => lastChange && `${lastChange.action} by ${lastChange.by}`,
    DETAIL: poolHeadline,
  },
};

const clusters: Resource<Cluster> = {
  list: (tenure, selection) => tenure.clusters.list(selection),
  get: (tenure, name) => tenure.clusters.get(name),
  name: ({ metadata }) => metadata.name,
  columns: {
    NAME: ({ metadata }) => metadata.name,
    DISTRIBUTION: ({ spec }) => spec.distribution,
    STATE: ({ status }) => (status.phase === 'Deleting' ? status.phase : status.state),
    MACHINES: ({ status }) => status.machines,
    AGE: ({ metadata }) => age(metadata.creationTimestamp),
    'VERSIONS*': versionsOf,
    DETAIL: clusterHeadline,
  },
};

const addressPools: Resource<AddressPool> = {
  list: (tenure, selection) => tenure.addressPools.list(selection),
  get: (tenure, name) => tenure.addressPools.get(name),
  name: ({ metadata }) => metadata.name,
  columns: {
    NAME: ({ metadata }) => metadata.name,
    RANGES: ({ spec }) => spec.ranges.join(),
    PREFIX: ({ spec }) => spec.prefix,
    LEASED: ({ status }) => status.leases.length,
    FREE: ({ status }) => status.free,
    AGE: ({ metadata }) => age(metadata.creationTimestamp),
    'GATEWAY*': ({ spec }) => spec.gateway,
  },
};

const hosts: Resource<Host> = {
  list: (tenure) => tenure.hosts.list(),
  name: ({ name }) => name,
  columns: {
    NAME: ({ name }) => name,
    PROVIDER: ({ provider }) => provider,
    ADDRESS: ({ address }) => address,
    STATE: ({ state }) => state,
    MACHINE: ({ machine }) => machine?.name,
    'LABELS*': ({ labels }) => formatLabels(labels),
    DETAIL: ({ message }) => message,
  },
};

const providers: Resource<ProviderStatus> = {
  list: (tenure) => tenure.providers.list(),
  name: ({ name }) => name,
  columns: {
    NAME: ({ name }) => name,
    TYPE: ({ type }) => type,
    STATE: ({ state }) => state,
    MACHINES: ({ machines }) => machines,
    ORPHANS: ({ orphans }) => orphans,
    DETAIL: ({ message }) => message,
  },
};

const orphans: Resource<Orphan> = {
  list: (tenure) => tenure.orphans.list(),
  name: ({ provider, instanceId }) => `${provider}/${instanceId}`,
  columns: {
    NAME: ({ provider, instanceId }) => `${provider}/${instanceId}`,
    STATE: ({ state }) => state,
    MACHINE: ({ name }) => name,
    UID: ({ uid }) => uid,
    DETAIL: ({ waitingFor }) => waitingFor,
  },
};

const BY_KIND = {
  machine: machines,
  pool: pools,
  cluster: clusters,
  provider: providers,
  host: hosts,
  orphan: orphans,
  addresspool: addressPools,
};

/** The cast is safe, because each resource is only ever given its own items. */
export const RESOURCES = BY_KIND as Record<Kind, Resource>;

export type Kind = keyof typeof BY_KIND;
export const KINDS = Object.keys(BY_KIND) as Kind[];

/** Reads `machines a b` and `machine/a`, singular and plural alike, in any letter case. */
export function parseTarget<Allowed extends string>(
  words: string[],
  allowed: readonly Allowed[],
): { kind: Allowed; names: string[] } {
  const [first = '', ...rest] = words;
  const [type = '', ...name] = first.split('/');
  const kind = allowed.find((each) => [each, `${each}s`].includes(type.toLowerCase().replace('-', '')));
  if (!kind) {
    const choices = allowed.map((each) => `${each}s`).join(', ');
    throw new TenureError(
      400,
      `${type ? `"${type}" is not a resource that this command takes` : 'Name a resource'}; it takes ${choices}`,
    );
  }
  const others = rest.map((word) =>
    name.length > 0 && word.startsWith(`${type}/`) ? word.slice(type.length + 1) : word,
  );
  const names = name.length > 0 ? [name.join('/'), ...others] : others;
  if (names.includes('')) throw new TenureError(400, 'A name cannot be empty.');
  return { kind, names };
}

export function parseOne<Allowed extends Kind>(
  words: string[],
  allowed: readonly Allowed[],
): { kind: Allowed; name: string } {
  const { kind, names } = parseTarget(words, allowed);
  if (names.length !== 1) throw new TenureError(400, `Name one ${kind}.`);
  return { kind, name: names[0]! };
}
