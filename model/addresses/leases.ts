// The rules of address pools and their leases, as pure functions. One workflow holds them all, so that no two pools can
// come to overlap.
import { logEvent } from '../audit/event-log';
import { LIMITS } from '../limits';
import { existsAlready, identityConflict } from '../manifests/assumptions';
import { manifestDifferences } from '../manifests/difference';
import type { Metadata } from '../manifests/metadata';
import { resourceVersionOf } from '../manifests/resource-version';
import type { AddressPoolRecord, AddressState, Lease } from '../stored/addresses';
import { count, someOf } from '../text';
import {
  canonicalAddress,
  contains,
  formatAddress,
  overlap,
  parseAddress,
  parseRange,
  type Range,
  subnetOf,
} from './ranges';
import type { AddressPoolSpec } from './schema';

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
      held?: AddressPoolRecord['held'];
      uid?: string;
      createOnly?: boolean;
    } & UserRequest)
  | ({ action: 'delete'; uid?: string } & UserRequest)
  /** An operator frees the address that this machine has left behind. */
  | ({ action: 'free'; uid: string } & UserRequest)
  /**
   * `inUse` are the addresses that instances have, whatever the leases say, in the ranges of the version `inUseAt`. With
   * `wanted`, no other address will do.
   */
  | { action: 'lease'; machine: string; uid: string; inUse?: string[]; inUseAt?: string; wanted?: string }
  /** An adopted machine's instance has this address, so it takes the lease from whoever had it. */
  | { action: 'claim'; machine: string; uid: string; address: string }
  | { action: 'release'; uid: string }
);

export interface AddressAnswer {
  record?: AddressPoolRecord;
  leased?: StaticAddress;
  /** The ID of the labels that the request has replaced, and that need no longer be held. */
  unheld?: string;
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

/** Returns a test for many addresses, which reads the ranges once. */
export function inRangesOf(spec: AddressPoolSpec): (text: string) => boolean {
  const ranges = rangesOf(spec);
  return (text) => {
    const address = parseAddress(text);
    return address !== undefined && ranges.some((range) => contains(range, address));
  };
}

export const isInRanges = (spec: AddressPoolSpec, text: string): boolean => inRangesOf(spec)(text);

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

/** The wanted address, or else the first after the cursor, if it is free. It looks at no more addresses than are taken. */
function nextFree(
  state: AddressState,
  { metadata: { name }, spec }: AddressPoolRecord,
  { inUse = [], wanted }: { inUse?: string[]; wanted?: string },
): string | undefined {
  const taken = new Set([
    ...state.leases.map(({ address }) => address),
    ...reservedIn(spec),
    ...inUse.map(canonicalAddress),
  ]);
  if (wanted) return [canonicalAddress(wanted)].find((each) => isInRanges(spec, each) && !taken.has(each));
  const ranges = rangesOf(spec).sort((one, other) => (one.first < other.first ? -1 : 1));
  const cursor = Object.hasOwn(state.cursors, name) ? parseAddress(state.cursors[name]!)!.value : -1n;
  for (const from of [cursor + 1n, 0n]) {
    for (const { bits, first, last } of ranges) {
      for (let value = first > from ? first : from; value <= last; value++) {
        const address = formatAddress({ bits, value });
        if (!taken.has(address)) return address;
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
      const [reserved, isKept] = [reservedIn(request.spec), inRangesOf(request.spec)];
      const lost = leases.filter(({ address }) => !isKept(address) || reserved.includes(address));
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
      if (request.inUseAt && request.inUseAt !== resourceVersionOf(record)) {
        return `${label} has just changed.`;
      }
      if (nextFree(state, record, request)) return undefined;
      if (request.wanted) {
        return `The machine needs ${request.wanted}, which is not free in the address pool ${name}. Free it, or remove what has it.`;
      }
      return request.inUse?.length
        ? `${label} has no free address, because these are in use without a lease: ${someOf(request.inUse, 3)}. Add a range to it, or remove what has such an address.`
        : `${label} has no free address. Add a range to it, or free an address that a machine has left.`;
    default:
      return undefined;
  }
}

function changesOf(record: AddressPoolRecord, put: Extract<AddressRequest, { action: 'put' }>): string[] {
  const isSame = record.held?.digest === put.held?.digest;
  return [...(isSame ? [] : ['metadata']), ...manifestDifferences(record, put)];
}

/** Whether the pool hands this address out, when nobody has it. */
export function canLease(state: AddressState, pool: string, address: string): boolean {
  const spec = poolNamed(state, pool)?.spec;
  return spec !== undefined && isInRanges(spec, address) && !reservedIn(spec).includes(address);
}

/** An adoption goes on without a lease if it cannot get one. Its address is passed over all the same. */
function canClaim(state: AddressState, pool: string, address: string): boolean {
  const hasRoom = state.leases.filter((lease) => lease.address !== address).length < LIMITS.leases;
  return canLease(state, pool, address) && hasRoom;
}

export function changesNothing(state: AddressState, request: AddressRequest): boolean {
  const record = poolNamed(state, request.pool);
  switch (request.action) {
    case 'put':
      return record !== undefined && changesOf(record, request).length === 0;
    case 'delete':
      return !record || record.metadata.uid !== (request.uid ?? record.metadata.uid);
    case 'free':
      return leaseOf(state, request.uid)?.pool !== request.pool;
    case 'lease':
      return leaseOf(state, request.uid) !== undefined;
    case 'claim':
      return leaseOf(state, request.uid) !== undefined || !canClaim(state, request.pool, request.address);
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
    const { metadata, spec, held, by } = request;
    if (!record) return void state.pools.push({ metadata, spec, held, status: null });
    note('update', by, `It changed ${someOf(changesOf(record, request))}.`);
    Object.assign(record.metadata, { labels: metadata.labels, annotations: metadata.annotations });
    Object.assign(record, { spec, held, generation: (record.generation ?? 0) + 1 });
  } else if (request.action === 'delete') {
    state.pools = state.pools.filter((each) => each !== record);
    delete state.cursors[pool];
  } else if (request.action === 'lease' || request.action === 'claim') {
    const address =
      request.action === 'claim'
        ? request.address
        : (state.cursors[pool] = nextFree(state, record!, request)!);
    state.leases = state.leases.filter((lease) => lease.address !== address);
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
