// Decides what a managed cluster does next, as a pure function of its inventory.
import { milliseconds } from '../../duration';
import { RENEWAL_IS_URGENT_AFTER_MS } from '../../pool/gate';
import { revisionOf } from '../../pool/revisions';
import type { MachineRecord } from '../../stored/machine';
import type { ClusterRecord, PoolRecord } from '../../stored/owners';
import { holdsCluster, isBetweenControlPlanes, isRestoring } from '../restore/state';
import { restoredVersion } from '../restore/version';
import { isSnapshotDue } from '../snapshots/schedule';
import {
  type ClusterInventory,
  isLive,
  isLost,
  isStarting,
  notAt,
  serverPoolsOf,
  serversOf,
  toEnrol,
  workerPoolsOf,
} from './inventory';
import { isFounded } from './state';
import { compareVersions } from './version';
import { closedFor } from './windows';

export type ClusterAction =
  | {
      type:
        'createKeys' | 'setUp' | 'applyAddons' | 'takeSnapshot' | 'takeScheduledSnapshot' | 'admitWorkers';
    }
  /** A cluster that is not founded yet simply starts with the other version. */
  | { type: 'changeFirstVersion' }
  /** So does a restored control plane, if that version takes the place of an upgrade's. */
  | { type: 'changeRestoredVersion' }
  /** Takes a snapshot, and makes `spec.version` the version for new control-plane machines. */
  | { type: 'beginUpgrade' }
  /** Upgrades kube-proxy and DNS, and makes the control plane's version the one for new worker nodes. */
  | { type: 'finishUpgrade' }
  | { type: 'enrolMachines'; machines: MachineRecord[] }
  | { type: 'setPoolVersion'; pool: PoolRecord; version: string; isTakeover?: boolean }
  | { type: 'renewPool'; pool: PoolRecord };

/** The actions are independent of each other, so one that keeps failing does not block the rest. The digest is missing if the add-ons cannot be read. */
export function planCluster(
  inventory: ClusterInventory,
  addonsDigest: string | undefined,
  now: number,
): ClusterAction[] {
  const { cluster } = inventory;
  const managed = cluster.managed!;
  if (!managed.hasKeys) return [{ type: 'createKeys' }];
  if (!isFounded(cluster)) return beforeFounding(inventory);

  if (isBetweenControlPlanes(cluster)) return betweenControlPlanes(inventory);
  if (holdsCluster(cluster)) return [];

  const actions: ClusterAction[] = [];
  if (cluster.snapshotRequests !== managed.snapshotsServed) actions.push({ type: 'takeSnapshot' });
  if (isLost(inventory)) return actions;
  if (!managed.isSetUp) actions.push({ type: 'setUp' });
  if (addonsDigest && managed.addons !== addonsDigest) actions.push({ type: 'applyAddons' });
  if (!managed.controlPlaneComplete && isControlPlaneComplete(inventory)) {
    actions.push({ type: 'admitWorkers' });
  }
  if (!isRestoring(cluster)) actions.push(...machineActions(inventory, now));
  // This comes last, because a snapshot that takes longer than its interval is always due.
  if (managed.isSetUp && isSnapshotDue(cluster, now)) actions.push({ type: 'takeScheduledSnapshot' });
  return actions;
}

function machineActions(inventory: ClusterInventory, now: number): ClusterAction[] {
  const enrolment = enrolmentActions(inventory);
  if (enrolment.length > 0) return enrolment;
  const upgrade = upgradeActions(inventory, now);
  return upgrade.length > 0 ? upgrade : renewalActions(inventory, now);
}

function beforeFounding(inventory: ClusterInventory): ClusterAction[] {
  const { cluster, pools, machines } = inventory;
  const version = cluster.managed!.controlPlaneVersion;
  // A founder that is under way may still succeed. The new version is then an ordinary upgrade.
  const isFounding = machines.some(
    (machine) => machine.metadata.uid === cluster.founding?.founder?.uid && isStarting(machine),
  );
  if (version !== cluster.spec.version && !isFounding) return [{ type: 'changeFirstVersion' }];
  return setVersions(pools, version);
}

function betweenControlPlanes(inventory: ClusterInventory): ClusterAction[] {
  const { cluster, machines } = inventory;
  const { snapshot, founding } = cluster.restore!;
  const version = restoredVersion(cluster, snapshot);
  // A first machine that is under way may still succeed. The list may lack it, so only its failure counts.
  const mayStart =
    cluster.status.restore!.step === 'startControlPlane' &&
    founding?.founder !== undefined &&
    !founding.resigned &&
    !machines.some(({ metadata, status }) => metadata.uid === founding.founder!.uid && status.failure);
  if (!version || mayStart) return [];
  const pools = setVersions(serverPoolsOf(inventory), version);
  const isLeft = pools.length === 0 && cluster.managed!.controlPlaneVersion !== version;
  return isLeft ? [{ type: 'changeRestoredVersion' }] : pools;
}

/** What is left of a takeover. No upgrade begins before it is done. */
export function enrolmentActions(inventory: ClusterInventory): ClusterAction[] {
  const version = inventory.cluster.managed!.takeover?.version;
  if (!version) return [];
  const machines = toEnrol(inventory);
  return [
    ...(machines.length > 0 ? [{ type: 'enrolMachines', machines } as const] : []),
    ...inventory.pools
      .filter((pool) => !pool.version && !pool.deletion)
      .map((pool) => ({ type: 'setPoolVersion', pool, version, isTakeover: true }) as const),
  ];
}

function isControlPlaneComplete(inventory: ClusterInventory): boolean {
  const servers = serversOf(inventory);
  const runningIn = ({ metadata }: PoolRecord): number =>
    servers.filter(({ owner, status }) => owner?.uid === metadata.uid && status.phase === 'Running').length;
  return (
    !servers.some(isStarting) &&
    serverPoolsOf(inventory).every((pool) => runningIn(pool) >= pool.spec.replicas)
  );
}

function setVersions(pools: PoolRecord[], version: string): ClusterAction[] {
  return pools
    .filter((pool) => pool.version !== version && !pool.deletion)
    .map((pool) => ({ type: 'setPoolVersion', pool, version }));
}

/** The control-plane machines that keep an upgrade from beginning. */
export function unhealthyServers(inventory: ClusterInventory): MachineRecord[] {
  return serversOf(inventory).filter((machine) => isLive(machine) && machine.status.node?.healthy === false);
}

/** An upgrade in place can wait for long in these steps, and has not touched its host yet. */
const BEFORE_THE_SCRIPT = ['drainNode', 'waitForVolumes', 'waitForUpgradeTurn'];

/** The machines that run a newer version than the spec's. The API refuses a downgrade, but from a status that can lag. */
export function newerThanSpec({ cluster, machines }: ClusterInventory): MachineRecord[] {
  return machines.filter(isLive).filter(({ status: { version: own, maintenance, step = '' } }) => {
    const mayRunScript = maintenance?.state === 'Upgrading' && !BEFORE_THE_SCRIPT.includes(step);
    const version = mayRunScript ? maintenance.upgrade?.version : own;
    return version && compareVersions(version, cluster.spec.version!) > 0;
  });
}

function upgradeActions(inventory: ClusterInventory, now: number): ClusterAction[] {
  const { spec, managed } = inventory.cluster;
  const { controlPlaneVersion, workerVersion, controlPlaneComplete } = managed!;
  const isTakenBack = compareVersions(spec.version!, controlPlaneVersion) < 0;
  if (spec.version !== controlPlaneVersion) {
    const mayBegin =
      isTakenBack ||
      (controlPlaneComplete &&
        unhealthyServers(inventory).length === 0 &&
        !closedFor('beginUpgrade', inventory, now));
    if (mayBegin && newerThanSpec(inventory).length === 0) return [{ type: 'beginUpgrade' }];
  }

  const workers = setVersions(workerPoolsOf(inventory), workerVersion);
  // Control-plane pools roll one after the other, and each replaces one machine at a time.
  const next = serverPoolsOf(inventory).find(
    (pool) => pool.version !== controlPlaneVersion || !pool.status.settled,
  );
  if (next) return [...setVersions([next], controlPlaneVersion), ...workers];
  // It was too late to take the control plane back, but no worker node is given a version that the spec does not have.
  if (isTakenBack) return workers;
  const isUpgraded = notAt(controlPlaneVersion, serversOf(inventory)).length === 0;
  return isUpgraded && workerVersion !== controlPlaneVersion && !closedFor('finishUpgrade', inventory, now)
    ? [{ type: 'finishUpgrade' }]
    : workers;
}

export const CERTIFICATE_LIFE_MS = milliseconds('365d');
/** A takeover replaces and restarts nothing, so certificates that are old already are renewed only after this long. */
const TAKEOVER_GRACE = '7d';

export const certifiedAt = ({ metadata, footprint }: MachineRecord): number =>
  footprint.certifiedAt ?? Date.parse(metadata.creationTimestamp);

/** The earliest time at which a renewal may begin. */
export function firstRenewalAt({ spec, managed }: ClusterRecord): number {
  const graceMs = Math.min(milliseconds(TAKEOVER_GRACE), milliseconds(spec.renewAfter ?? TAKEOVER_GRACE));
  return managed?.takeover ? Date.parse(managed.takeover.time) + graceMs : 0;
}

/** The control-plane machines whose certificates are old enough to be renewed. */
export function dueForRenewal(inventory: ClusterInventory, now: number): MachineRecord[] {
  const createdBefore = now - milliseconds(inventory.cluster.spec.renewAfter ?? '270d');
  return serversOf(inventory).filter(
    (machine) => machine.status.phase === 'Running' && certifiedAt(machine) < createdBefore,
  );
}

function renewalActions(inventory: ClusterInventory, now: number): ClusterAction[] {
  const pools = serverPoolsOf(inventory);
  if (now < firstRenewalAt(inventory.cluster)) return [];
  const due = dueForRenewal(inventory, now);
  // Other work that waits for a window must not let the certificates expire.
  const isUrgent = due.some((machine) => certifiedAt(machine) + RENEWAL_IS_URGENT_AFTER_MS <= now);
  if (!pools.every(({ status }) => status.settled || (isUrgent && status.window?.isIdle))) return [];
  // After a restart the pool has another revision, so its old machines do not cause a second one.
  const pool = pools.find((each) =>
    due.some(({ owner }) => owner?.uid === each.metadata.uid && owner.revision === revisionOf(each)),
  );
  return pool ? [{ type: 'renewPool', pool }] : [];
}
