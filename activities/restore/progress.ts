import { Backoff } from '../../model/backoff';
import type { ClusterInventory } from '../../model/cluster/managed/inventory';
import { sentenceOf } from '../../model/problem';
import type { ClusterRecord, RestoreState } from '../../model/stored/owners';
import type { Store } from '../../store';
import type { Saved } from '../etcd/snapshots';
import { attemptSignal } from '../runtime/context';
import { sleep } from '../runtime/sleep';

/** What a step has learned, for the cluster's record. */
type Found = Partial<Pick<RestoreState, 'old' | 'settings'>>;

export type RestoreProgress =
  | { kind: 'done'; found?: Found; saved?: Saved }
  | { kind: 'waiting'; message: string; stalled: boolean; found?: Found }
  | { kind: 'failed'; message: string };

export const waiting = (message: string, stalled = false): Extract<RestoreProgress, { kind: 'waiting' }> => ({
  kind: 'waiting',
  message,
  stalled,
});

/** Every return costs the workflow a write, so a wait whose reason keeps changing is shown at most this often. */
const QUIET_MS = 2_000;

/** Calls `check` until the step is over, or has something new to show. An error is one more reason to wait. */
export async function follow(
  { clock }: Store,
  { status }: ClusterRecord,
  check: () => Promise<RestoreProgress>,
  longestPauseMs = 1_000,
): Promise<RestoreProgress> {
  const [known, began] = [status.restore!, clock.now()];
  const longestMs = Math.max(longestPauseMs, known.stalled ? 5_000 : 0);
  const pause = new Backoff({ firstMs: 100, longestMs, factor: 1.4 });
  for (; ; await sleep(pause.next(), clock)) {
    const progress = await check().catch((error: unknown) => waiting(sentenceOf(error)));
    attemptSignal()?.throwIfAborted();
    if (progress.kind !== 'waiting' || progress.found) return progress;
    const isNew = progress.message !== known.message || progress.stalled !== known.stalled;
    if (isNew && (!known.message || clock.now() - began >= QUIET_MS)) return progress;
  }
}

export async function inventoryOf(store: Store, cluster: ClusterRecord): Promise<ClusterInventory> {
  const { name } = cluster.metadata;
  const [pools, machines] = await Promise.all([
    store.pools.listSoon(),
    store.fleet.machinesSoon({ cluster: name }),
  ]);
  return { cluster, pools: pools.filter(({ spec }) => spec.template.cluster === name), machines };
}
