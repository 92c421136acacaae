// The rules of address pools and their leases, as pure functions. One workflow holds them all, so that no two pools can
// come to overlap.
import { existsAlready, identityConflict } from '../assumptions';
import { manifestDifferences } from '../difference';
import { logEvent } from '../event-log';
import { LIMITS } from '../limits';
import type { Metadata } from '../metadata';
import type { OwnerRecord } from '../owner';
import { resourceVersionOf } from '../resource-version';
import { count, someOf } from '../text';
import { contains, formatAddress, overlap, parseAddress, parseRange, type Range, subnetOf } from './ranges';
import type { AddressPoolSpec } from './schema';

export type AddressPoolRecord = OwnerRecord<AddressPoolSpec, null>;

export interface Lease {
  pool: string;
  address: string;
  /** The machine's name, which is shortened if it is long. */
  machine: string;
  uid: string;
  since: number;
}

export interface AddressState {
  pools: AddressPoolRecord[];
  leases: Lease[];
  /** The address that each pool has leased last. The next lease comes after it, so that none is reused at once. */
  cursors: Record<string, string>;
  /** The latest machines that have given up their leases. A request of theirs that arrives late is refused. */
  released: string[];
}

/** What a guest needs to configure its interface. */
export interface StaticAddress extends Omit<AddressPoolSpec, 'ranges'> {
  address: string;
}

interface UserRequest {
  by: string;
  resourceVersion?: string;
}

export type AddressRequest = { pool: string } & (
  | ({
      action: 'put';
      metadata: Metadata;
      spec: AddressPoolSpec;
      uid?: string;
      createOnly?: boolean;
    } & UserRequest)
  | ({ action: 'delete'; uid?: string } & UserRequest)
  /** An operator frees the address that this machine has left behind. */
  | ({ action: 'free'; uid: string } & UserRequest)
  /** `inUse` are addresses that instances are known to have, whatever the leases say. */
  | { action: 'lease'; machine: string; uid: string; inUse?: string[] }
  | { action: 'release'; uid: string }
);

export interface AddressAnswer {
  record?: AddressPoolRecord;
  leased?: StaticAddress;
}

const RELEASES_REMEMBERED = 1_000;
const POOL_EVENTS = 10;

export const noAddresses = (): AddressState => ({ pools: [], leases: [], cursors: {}, released: [] });

export const poolNamed = ({ pools }: AddressState, name: string): AddressPoolRecord | undefined =>
  pools.find(({ metadata }) => metadata.name === name);

export const leasesIn = ({ leases }: AddressState, name: string): Lease[] =>
  leases.filter(({ pool }) => pool === name);

const leaseOf = ({ leases }: AddressState, uid: string): Lease | undefined =>
  leases.find((lease) => lease.uid === uid);

const rangesOf = ({ ranges }: AddressPoolSpec): Range[] => ranges.map((text) => parseRange(text)!);

export function isInRanges(spec: AddressPoolSpec, text: string): boolean {
  const address = parseAddress(text);
  return address !== undefined && rangesOf(spec).some((range) => contains(range, address));
}

/** The addresses that are never leased, although they may lie in a range. */
function reservedIn(spec: AddressPoolSpec): string[] {
  const { bits, first } = rangesOf(spec)[0]!;
  const subnet = subnetOf({ bits, value: first }, spec.prefix);
  // A point-to-point subnet has no address of its own, and IPv6 has no broadcast address.
  const ends = bits - spec.prefix < 2 ? [] : bits === 32 ? [subnet.first, subnet.last] : [subnet.first];
  const all = [
    ...ends.map((value) => formatAddress({ bits, value })),
    spec.gateway ?? [],
    spec.nameservers ?? [],
  ].flat();
  return [...new Set(all)].filter((address) => isInRanges(spec, address));
}

export function sizeOf(spec: AddressPoolSpec): number {
  return (
    Number(rangesOf(spec).reduce((sum, { first, last }) => sum + last - first + 1n, 0n)) -
    reservedIn(spec).length
  );
}

/** The first address after the cursor that is free. It looks at no more addresses than are taken. */
function nextFree(
  state: AddressState,
  { metadata: { name }, spec }: AddressPoolRecord,
  inUse: string[] = [],
): string | undefined {
  const taken = [...state.leases.map(({ address }) => address), ...reservedIn(spec), ...inUse];
  const values = new Set(taken.map((text) => parseAddress(text)?.value));
  const ranges = rangesOf(spec).sort((one, other) => (one.first < other.first ? -1 : 1));
  const cursor = Object.hasOwn(state.cursors, name) ? parseAddress(state.cursors[name]!)!.value : -1n;
  for (const from of [cursor + 1n, 0n]) {
    for (const { bits, first, last } of ranges) {
      for (let value = first > from ? first : from; value <= last; value++) {
        if (!values.has(value)) return formatAddress({ bits, value });
      }
    }
  }
  return undefined;
}

/** Why the request cannot be met at present, if it cannot. */
export function addressConflict(state: AddressState, request: AddressRequest): string | undefined {
  const { pool: name } = request;
  const record = poolNamed(state, name);
  const label = `The address pool ${name}`;
  const stale =
    request.action === 'put' && identityConflict(`address pool ${name}`, request, record?.metadata);
  if (stale) return stale;
  if (changesNothing(state, request)) return undefined;
  if (
    record &&
    'by' in request &&
    request.resourceVersion &&
    request.resourceVersion !== resourceVersionOf(record)
  ) {
    return `${label} has changed since you read it. Read it again and redo your change, or leave metadata.resourceVersion out to overwrite it.`;
  }
  const held = (leases: Lease[]): string =>
    someOf(
      leases.map(({ address, machine }) => `${address} (${machine})`),
      3,
    );
  const leases = leasesIn(state, name);
  switch (request.action) {
    case 'put': {
      if (record && request.createOnly) return existsAlready(`address pool ${name}`);
      const ranges = rangesOf(request.spec);
      const other = state.pools.find(
        (each) =>
          each !== record && rangesOf(each.spec).some((range) => ranges.some((own) => overlap(own, range))),
      );
      if (other) return `${label} would overlap the address pool ${other.metadata.name}.`;
      const reserved = reservedIn(request.spec);
      const lost = leases.filter(
        ({ address }) => !isInRanges(request.spec, address) || reserved.includes(address),
      );
      if (lost.length > 0) return `${label} cannot give up addresses that are leased: ${held(lost)}.`;
      return !record && state.pools.length >= LIMITS.addressPools
        ? `An installation has at most ${LIMITS.addressPools} address pools.`
        : undefined;
    }
    case 'delete':
      return leases.length > 0
        ? `${label} has ${count(leases.length, 'lease')}: ${held(leases)}. Delete those machines, or free what they have left.`
        : undefined;
    case 'lease':
      if (state.released.includes(request.uid)) return 'The machine has given up its lease.';
      if (!record) return `There is no address pool ${name}.`;
      if (state.leases.length >= LIMITS.leases) {
        return `The installation is at its limit of ${LIMITS.leases} leases.`;
      }
      return nextFree(state, record, request.inUse)
        ? undefined
        : `${label} has no free address. Add a range to it, or free an address that a machine has left.`;
    default:
      return undefined;
  }
}

export function changesNothing(state: AddressState, request: AddressRequest): boolean {
  const record = poolNamed(state, request.pool);
  switch (request.action) {
    case 'put':
      return record !== undefined && manifestDifferences(record, request).length === 0;
    case 'delete':
      return !record || record.metadata.uid !== (request.uid ?? record.metadata.uid);
    case 'free':
      return leaseOf(state, request.uid)?.pool !== request.pool;
    case 'lease':
      return leaseOf(state, request.uid) !== undefined;
    case 'release':
      return state.released.includes(request.uid);
  }
}

/** Carries out a request that has no conflict, and that changes something. */
export function applyAddressRequest(state: AddressState, request: AddressRequest, now: Date): void {
  const { pool } = request;
  const record = poolNamed(state, pool);
  const note = (action: string, by: string, reason: string): void => {
    record!.lastChange = { action, by, time: now.toISOString() };
    logEvent(record!, POOL_EVENTS, { ...record!.lastChange, reason });
  };
  if (request.action === 'put') {
    const { metadata, spec, by } = request;
    if (!record) return void state.pools.push({ metadata, spec, status: null });
    note('update', by, `It changed ${someOf(manifestDifferences(record, request))}.`);
    Object.assign(record.metadata, { labels: metadata.labels, annotations: metadata.annotations });
    Object.assign(record, { spec, generation: (record.generation ?? 0) + 1 });
  } else if (request.action === 'delete') {
    state.pools = state.pools.filter((each) => each !== record);
    delete state.cursors[pool];
  } else if (request.action === 'lease') {
    const address = (state.cursors[pool] = nextFree(state, record!, request.inUse)!);
    state.leases.push({
      pool,
      address,
      machine: request.machine.slice(0, 63),
      uid: request.uid,
      since: now.getTime(),
    });
  } else {
    const lease = leaseOf(state, request.uid);
    if (request.action === 'free') {
      note('free', request.by, `It freed ${lease!.address}, which ${lease!.machine} had left.`);
    }
    state.leases = state.leases.filter((each) => each !== lease);
    state.released = [...state.released, request.uid].slice(-RELEASES_REMEMBERED);
  }
}

export function answerTo(state: AddressState, request: AddressRequest): AddressAnswer {
  const record = poolNamed(state, request.pool);
  if ('by' in request) return { record };
  const lease = leaseOf(state, request.uid);
  if (!lease || !record) return {};
  const { prefix, gateway, nameservers, searchDomains } = record.spec;
  return { leased: { address: lease.address, prefix, gateway, nameservers, searchDomains } };
}
