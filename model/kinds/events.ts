import type { Cluster } from '../cluster/schema';
import type { Machine } from '../machine/schema';
import type { Pool } from '../pool/schema';
import type { Host } from '../provider/host';
import type { Orphan, ProviderStatus } from '../provider/schema';
import { mayBeAmong, type UnreadableResource } from './unreadable';

export interface Resources {
  machine: Machine;
  pool: Pool;
  cluster: Cluster;
  provider: ProviderStatus;
  host: Host;
  orphan: Orphan;
}
export type Kind = keyof Resources;
export const KINDS = ['machine', 'pool', 'cluster', 'provider', 'host', 'orphan'] as const satisfies Kind[];

/**
 * `key` distinguishes an item from any other of its kind, also from an earlier one of the same name. A removed item has
 * its last known state.
 */
export type Change = {
  [Each in Kind]: { type: 'changed' | 'removed'; kind: Each; key: string; item: Resources[Each] };
}[Kind];

/**
 * One event of `GET /v1/events`. A stream begins with a change for everything that exists. `synced` ends each
 * batch of changes, and is repeated while there are none. It names what cannot be read, if there is any such thing.
 */
export type FleetEvent =
  Change | { type: 'synced'; unreadable?: UnreadableResource[] } | { type: 'unavailable'; message: string };

/** Such an item is not removed. It stays as it was last seen. */
export function isUnreadable({ kind, key, item }: Change, unreadable: UnreadableResource[] = []): boolean {
  return mayBeAmong(unreadable, kind, 'metadata' in item ? item.metadata.name : key);
}
