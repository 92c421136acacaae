import type { Cluster } from '../cluster/schema';
import type { Machine } from '../machine/schema';
import type { UnreadableMachine } from '../machine/unreadable';
import type { Pool } from '../pool/schema';
import type { Host } from '../provider/host';
import type { Orphan, ProviderStatus } from '../provider/schema';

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
 * batch of changes, and is repeated while there are none. It names the machines that cannot be read, if there are any.
 */
export type FleetEvent =
  Change | { type: 'synced'; unreadable?: UnreadableMachine[] } | { type: 'unavailable'; message: string };

/** Such an item is not removed. It stays as it was last seen. */
export function isUnreadable({ kind, item }: Change, unreadable: UnreadableMachine[] = []): boolean {
  return kind === 'machine' && unreadable.some(({ name }) => name === item.metadata.name);
}
