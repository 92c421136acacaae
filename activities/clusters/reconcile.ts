import { isDeepStrictEqual } from 'node:util';
import { SharedPoll } from '../../io/shared-poll';
import { readAddons } from '../../kubernetes/managed/addons';
import { Backoff } from '../../model/backoff';
import type { ClusterInventory } from '../../model/cluster/managed/inventory';
import { planCluster } from '../../model/cluster/managed/plan';
import { type ManagedStatus, managedStatusOf } from '../../model/cluster/managed/status';
import { scheduleStatusOf } from '../../model/cluster/snapshots/schedule';
import { holdsUpAction, PAUSED } from '../../model/installation/pause';
import { sentenceOf } from '../../model/problem';
import type { ClusterRecord, ManagedState } from '../../model/stored/owners';
import { LOOP_PAUSE_MS } from '../../store/visibility';
import type { Dependencies } from '../dependencies';
import { NoSnapshot, takeLastSnapshot } from '../etcd/snapshots';
import { attemptSignal, runsWithFailover } from '../runtime/context';
import { sleep } from '../runtime/sleep';
import { ACTION_NAMES, type ActionResult, perform } from './actions';

export interface Reconciled {
  managed: ManagedState;
  status: ManagedStatus & ActionResult['status'] & ReturnType<typeof scheduleStatusOf>;
  failoverMs?: number;
}

export interface ReconcileActivities {
  /** Carries out a managed cluster's plan. Returns when its state or its status has changed. */
  reconcileCluster(cluster: ClusterRecord): Promise<Reconciled>;
  /** Takes a snapshot of a cluster that is about to be deleted. Returns why it has not, if it has not. */
  snapshotBeforeDelete(cluster: ClusterRecord): Promise<string | null>;
  removeClusterKeys(clusterUid: string): Promise<void>;
}

/** The pause between two rounds while the cluster is waiting for something, and otherwise. */
const PAUSE_MS = { waiting: 500, idle: 5_000 };
const STORE_PATIENCE_MS = 30_000;
const AFTER_ERRORS = { firstMs: 1_000, longestMs: 30_000 };

export function reconcileActivities(dependencies: Dependencies): ReconcileActivities {
  const { store, secrets, credentials, watcherFailoverMs: failoverMs } = dependencies;

  /** All clusters share one read, because the visibility store allows few calls a second. */
  const everything = new SharedPoll(
    () => Promise.all([store.pools.listSoon(), store.fleet.view(LOOP_PAUSE_MS)]),
    store.clock,
  );

  async function nextInventory(cluster: ClusterRecord, pauseMs: number): Promise<ClusterInventory> {
    const { name } = cluster.metadata;
    const [pools, fleet] = await everything.next(pauseMs);
    return {
      cluster,
      pools: pools.filter(({ spec }) => spec.template.cluster === name),
      machines: fleet.machines({ cluster: name }),
    };
  }

  return {
    async reconcileCluster(cluster) {
      const { snapshots, snapshotError } = cluster.status;
      /** The actions that are failing, each of which is retried on its own schedule. */
      const failing = new Map<string, { error: string; backoff: Backoff; retryAt: number }>();
      // `sleep` throws when the activity is cancelled, which ends the loop.
      for (let pauseMs = 0; ; await sleep(1, store.clock)) {
        const inventory = await nextInventory(cluster, pauseMs);
        const errors: string[] = [];
        const addons = await readAddons(cluster.spec, secrets).catch((error: unknown) => {
          errors.push(`Tenure cannot read the add-ons: ${sentenceOf(error)}`);
          return undefined;
        });

        let result: ActionResult | undefined;
        for (const action of planCluster(inventory, addons?.digest, store.clock.now())) {
          attemptSignal()?.throwIfAborted();
          if (holdsUpAction(await store.pause.current(), action)) {
            if (!errors.includes(PAUSED)) errors.push(PAUSED);
            continue;
          }
          const last = failing.get(action.type);
          try {
            if (!last || store.clock.now() >= last.retryAt) {
              result = await perform(action, inventory, addons, dependencies);
              failing.delete(action.type);
            }
          } catch (error) {
            const backoff = last?.backoff ?? new Backoff(AFTER_ERRORS);
            const sentence = `Tenure cannot ${ACTION_NAMES[action.type]}: ${sentenceOf(error)}`;
            failing.set(action.type, {
              error: sentence,
              backoff,
              retryAt: store.clock.now() + backoff.next(),
            });
          }
          if (failing.has(action.type)) errors.push(failing.get(action.type)!.error);
          // The next action is planned from the new state, once that is in the history.
          if (result) break;
        }

        const managed = { ...cluster.managed!, ...result?.managed };
        const taken = { snapshots, snapshotError, ...result?.status };
        const status = {
          ...managedStatusOf({ ...inventory, cluster: { ...cluster, managed } }, errors, store.clock.now()),
          ...taken,
          ...scheduleStatusOf({ ...cluster, status: { ...cluster.status, ...taken } }, store.clock.now()),
        };
        const isUnchanged = Object.entries(status).every(([field, value]) =>
          isDeepStrictEqual(value, cluster.status[field as keyof typeof status]),
        );
        if (result || !isUnchanged || !runsWithFailover(failoverMs)) return { managed, status, failoverMs };
        pauseMs =
          status.waitingFor && !status.stalled && !status.window?.isIdle && !errors.includes(PAUSED)
            ? PAUSE_MS.waiting
            : PAUSE_MS.idle;
      }
    },

    async snapshotBeforeDelete(cluster) {
      const inventory = await nextInventory(cluster, 0);
      // A delete always works, so it does not wait for a store that keeps failing.
      for (const pause = new Backoff(AFTER_ERRORS), giveUpAt = store.clock.now() + STORE_PATIENCE_MS; ;) {
        try {
          await takeLastSnapshot(inventory, dependencies, 'delete');
          return null;
        } catch (error) {
          if (error instanceof NoSnapshot || store.clock.now() >= giveUpAt) return sentenceOf(error);
          await sleep(pause.next(), store.clock);
        }
      }
    },

    async removeClusterKeys(clusterUid) {
      await store.keys.remove(clusterUid);
      credentials.forget(clusterUid);
    },
  };
}
