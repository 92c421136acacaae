import { type Columns, definitionOf, type Kind, kindCalled, type Resource } from '../../model/kinds';
import { TenureError } from '../../model/problem';
import type { Host } from '../../model/provider/host';
import type { Orphan, ProviderStatus } from '../../model/provider/schema';
import { formatLabels } from '../../model/text';
import type { ListOptions, MachineQuery } from '../machines';
import type { Tenure } from '../tenure';

export interface Selection extends MachineQuery {
  uid?: string;
}

/** How `tenure get` fetches and shows one sort of thing. */
export interface Listing<Item = unknown> {
  list(tenure: Tenure, selection: Selection, options?: ListOptions): Promise<Item[]>;
  /** If this is left out, the item is picked from the list. */
  get?(tenure: Tenure, name: string, selection: Selection): Promise<Item>;
  name(item: Item): string;
  columns: Columns<Item>;
}

const ofKind = (kind: Kind): Listing<Resource> => ({
  list: (tenure, { phase, provider, pool, cluster, labelSelector }, options) =>
    tenure.resources(kind).list({ phase, provider, pool, cluster, labelSelector }, options),
  get: (tenure, name, { uid }) => tenure.resources(kind).get(name, { uid }),
  name: ({ metadata }) => metadata.name,
  columns: definitionOf(kind).columns,
});

const hosts: Listing<Host> = {
  list: (tenure) => tenure.hosts.list(),
  name: ({ name }) => name,
  columns: {
    PROVIDER: ({ provider }) => provider,
    ADDRESS: ({ address }) => address,
    STATE: ({ state }) => state,
    MACHINE: ({ machine }) => machine?.name,
    'LABELS*': ({ labels }) => formatLabels(labels),
    DETAIL: ({ message }) => message,
  },
};

const providers: Listing<ProviderStatus> = {
  list: (tenure) => tenure.providers.list(),
  name: ({ name }) => name,
  columns: {
    TYPE: ({ type }) => type,
    STATE: ({ state }) => state,
    MACHINES: ({ machines }) => machines,
    ORPHANS: ({ orphans }) => orphans,
    DETAIL: ({ message }) => message,
  },
};

const orphans: Listing<Orphan> = {
  list: (tenure) => tenure.orphans.list(),
  name: ({ provider, instanceId }) => `${provider}/${instanceId}`,
  columns: {
    STATE: ({ state }) => state,
    MACHINE: ({ name }) => name,
    UID: ({ uid }) => uid,
    DETAIL: ({ waitingFor }) => waitingFor,
  },
};

/** `word` is that of a kind, or `provider`, `host` or `orphan`. The cast is safe, because each gets only its own items. */
export function listingOf(word: string): Listing {
  const kind = kindCalled(word);
  return (kind ? ofKind(kind) : { provider: providers, host: hosts, orphan: orphans }[word]) as Listing;
}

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

export function parseOne<Allowed extends string>(
  words: string[],
  allowed: readonly Allowed[],
): { kind: Allowed; name: string } {
  const { kind, names } = parseTarget(words, allowed);
  if (names.length !== 1) throw new TenureError(400, `Name one ${kind}.`);
  return { kind, name: names[0]! };
}
