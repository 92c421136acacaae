// How many machines a token or a grant has in use, and whether it may have more.
import type { Place } from '../stored/events';
import type { MachineRecord } from '../stored/machine';
import type { PoolRecord } from '../stored/owners';
import type { Reservation } from '../stored/quotas';
import { count } from '../text';
import type { Quota, QuotaDemand } from './quota-schema';
import { includes, placeOfMachine, placeOfPool } from './scope';

/** What a request asks for: a pool of this many replicas, or one machine. */
export type Demand = Pick<Reservation, 'kind' | 'name' | 'uid' | 'place' | 'machines'>;

export interface Inventory {
  pools: PoolRecord[];
  machines: MachineRecord[];
  /** Requests that were admitted, and may not be in the records yet. */
  underWay: Demand[];
}

export const poolDemand = ({ metadata: { name }, spec }: PoolRecord): Demand => ({
  kind: 'pool',
  name,
  place: compact(placeOfPool(spec)),
  machines: spec.replicas,
});

export const machineDemand = ({ metadata: { name, uid }, spec }: MachineRecord): Demand => ({
  kind: 'machine',
  name,
  uid,
  place: placeOfMachine(spec),
  machines: 1,
});

const compact = (place: Place): Place => ({ ...place, providers: [...new Set(place.providers)] });

/** A pool counts with its replicas, or with its machines while it has more. Any machine counts until it is Deleted. */
export function machinesInUse(limit: Quota, { pools, machines, underWay }: Inventory): number {
  const wanted = new Map<string, number>();
  const lone = new Set<string | undefined>();
  const demands = [...pools.filter(({ deletion }) => !deletion).map(poolDemand), ...underWay];
  for (const { kind, name, uid, place, machines: size } of demands) {
    if (!includes(limit, place)) continue;
    if (kind === 'machine') lone.add(uid);
    else wanted.set(name, Math.max(size, wanted.get(name) ?? 0));
  }

  const members = new Map<string, number>();
  const adjusted = new Map(pools.map((pool) => [pool.metadata.name, pool.adjusted]));
  for (const { metadata, spec, status, owner } of machines) {
    lone.delete(metadata.uid);
    if (status.phase === 'Deleted' || !includes(limit, placeOfMachine(spec))) continue;
    // An adopted machine raises its pool's replicas a moment after it has begun to exist.
    const isJoining =
      spec.adopt && status.phase !== 'Running' && !adjusted.get(owner?.name ?? '')?.[metadata.uid];
    if (!owner || isJoining) lone.add(metadata.uid);
    else members.set(owner.name, (members.get(owner.name) ?? 0) + 1);
  }

  return [...new Set([...wanted.keys(), ...members.keys()])].reduce(
    (sum, name) => sum + Math.max(wanted.get(name) ?? 0, members.get(name) ?? 0),
    lone.size,
  );
}

/**
 * A pool may take up again the room of the machines that it has beyond its replicas, but only within the quota. A
 * rollout's surge can be past it, and would make way for the next surge each time that it became a replica.
 */
export function demandOn(limit: Quota, inventory: Inventory, demand: Demand): QuotaDemand {
  const used = machinesInUse(limit, inventory);
  const asked = added(limit, inventory, demand);
  const others = inventory.machines.filter(
    ({ owner }) => demand.kind !== 'pool' || owner?.name !== demand.name,
  );
  const lasting = added(limit, { ...inventory, machines: others }, demand);
  return { ...limit, used, more: lasting.after > limit.machines ? lasting.more : asked.more };
}

function added(limit: Quota, inventory: Inventory, demand: Demand): { after: number; more: number } {
  const after = machinesInUse(limit, { ...inventory, underWay: [...inventory.underWay, demand] });
  return { after, more: after - machinesInUse(limit, inventory) };
}

/** What adds no machine is never refused, so that whoever is over a quota can still work, and shrink. */
export function quotaRefusal(what: string, { of, machines, used, more }: QuotaDemand): string | undefined {
  if (more <= 0 || used + more <= machines) return undefined;
  return `The quota of ${of} is ${count(machines, 'machine')}, and ${used} ${used === 1 ? 'is' : 'are'} in use, so ${what} cannot add ${more}. Remove some, or ask an admin for a larger quota.`;
}
