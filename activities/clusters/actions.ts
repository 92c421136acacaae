// Carries out the actions of a managed cluster's plan. Each can run twice.
import type { KubeApi } from '../../kubernetes/api';
import { distributionOf } from '../../kubernetes/distributions';
import { type Addons, applyAddons } from '../../kubernetes/managed/addons';
import { generateKeys } from '../../kubernetes/managed/keys';
import { setUpCluster } from '../../kubernetes/managed/set-up';
import type { ClusterInventory } from '../../model/cluster/managed/inventory';
import type { ClusterAction } from '../../model/cluster/managed/plan';
import { accessOf } from '../../model/cluster/managed/state';
import { compareVersions } from '../../model/cluster/managed/version';
import type { ClusterStatus } from '../../model/cluster/schema';
import type { SnapshotReason } from '../../model/cluster/snapshots/schema';
import { revisionOf } from '../../model/pool/revisions';
import { sentenceOf } from '../../model/problem';
import type { ManagedState } from '../../model/stored/owners';
import type { Dependencies } from '../dependencies';
import { takeSnapshot } from '../etcd/snapshots';
import { attemptSignal, callingWorkflow } from '../runtime/context';
import { enrolMachines } from './enrolment';
import { assertNoKubeletIsTooOld, assertNoServerIsAhead } from './kubelet-versions';
import { storeKeys } from './store-keys';

/** What an action changes in the cluster's record. */
export interface ActionResult {
  managed?: Partial<ManagedState>;
  status?: Pick<ClusterStatus, 'snapshots' | 'snapshotError'>;
}

/** Each completes the words "Tenure cannot …". */
export const ACTION_NAMES: Record<ClusterAction['type'], string> = {
  createKeys: "make the cluster's keys",
  enrolMachines: 'give its machines their versions',
  setUp: 'set up its access and its fence',
  applyAddons: 'apply the add-ons',
  takeSnapshot: 'take a snapshot',
  takeScheduledSnapshot: 'take the scheduled snapshot',
  admitWorkers: 'let the worker nodes join',
  changeFirstVersion: 'change the version',
  changeRestoredVersion: 'change the version',
  beginUpgrade: 'begin the upgrade',
  finishUpgrade: 'upgrade kube-proxy and DNS',
  setPoolVersion: 'give a pool its version',
  renewPool: "renew the control plane's certificates",
};

/** Returns nothing for an action that changes only a pool. */
export async function perform(
  action: ClusterAction,
  inventory: ClusterInventory,
  addons: Addons | undefined,
  dependencies: Dependencies,
): Promise<ActionResult | undefined> {
  const { store, clusters } = dependencies;
  const { cluster } = inventory;
  const [{ metadata }, spec] = [cluster, accessOf(cluster)];
  const [wanted, { controlPlaneVersion }] = [spec.version!, cluster.managed!];
  const distribution = distributionOf(spec);
  const api = (): Promise<KubeApi> => clusters.get(spec).api();
  const trySnapshot = (reason: SnapshotReason): Promise<NonNullable<ActionResult['status']>> =>
    takeSnapshot(inventory, dependencies, reason).then(
      ({ snapshots }) => ({ snapshots, snapshotError: undefined }),
      (error: unknown) => {
        attemptSignal()?.throwIfAborted();
        return { snapshotError: sentenceOf(error) };
      },
    );

  switch (action.type) {
    case 'createKeys': {
      const keys = await generateKeys(spec.endpoint!, distribution.separateAuthorities, store.clock);
      await storeKeys(store, metadata, keys);
      return { managed: { hasKeys: true } };
    }
    case 'enrolMachines':
      await enrolMachines(cluster, action.machines, dependencies);
      return undefined;
    case 'setUp':
      await setUpCluster(await api());
      return { managed: { isSetUp: true } };
    case 'applyAddons':
      await applyAddons(await api(), addons!);
      return { managed: { addons: addons!.digest } };
    case 'takeSnapshot': {
      // Someone is waiting for this one, so a failure is an answer and is not retried.
      const status = await trySnapshot('request');
      return { managed: { snapshotsServed: cluster.snapshotRequests }, status };
    }
    case 'takeScheduledSnapshot': {
      const status = await trySnapshot('schedule');
      return { managed: { snapshotFailedAt: status.snapshotError ? store.clock.now() : undefined }, status };
    }
    case 'admitWorkers':
      return { managed: { controlPlaneComplete: true } };
    case 'changeFirstVersion':
      return { managed: { controlPlaneVersion: wanted, workerVersion: wanted } };
    case 'changeRestoredVersion':
      return { managed: { controlPlaneVersion: wanted } };
    case 'beginUpgrade': {
      if (compareVersions(wanted, controlPlaneVersion) > 0) {
        if (spec.takeover) await assertNoKubeletIsTooOld(cluster, dependencies);
        const status = await trySnapshot('upgrade');
        if (!status.snapshotError) return { managed: { controlPlaneVersion: wanted }, status };
        // The first failure goes into the status, for the alerts. The tries after that are those of any action.
        if (!cluster.status.snapshotError) return { status };
        throw new Error(status.snapshotError);
      }
      await assertNoServerIsAhead(inventory, dependencies);
      // The upgrade is taken back. A machine that failed to join may have stored the other version.
      await distribution.configure?.(await api(), spec, wanted);
      return { managed: { controlPlaneVersion: wanted } };
    }
    case 'finishUpgrade':
      await distribution.upgradeComponents?.(await api(), spec, controlPlaneVersion);
      return { managed: { workerVersion: controlPlaneVersion } };
    case 'setPoolVersion':
      await store.pools.change(action.pool.metadata.name, {
        action: 'upgrade',
        version: action.version,
        isTakeover: action.isTakeover,
        by: callingWorkflow(),
      });
      return undefined;
    case 'renewPool': {
      // The plan comes from a list, which may not show the last restart yet.
      const { name } = action.pool.metadata;
      const current = await store.pools.read(name);
      if (
        (current?.status.settled || current?.status.window?.isIdle) &&
        revisionOf(current) === revisionOf(action.pool)
      ) {
        await store.pools.change(name, {
          action: current.spec.inPlace ? 'renew' : 'restart',
          by: callingWorkflow(),
        });
      }
      return undefined;
    }
  }
}
