// Says which versions a managed cluster runs, and what it is waiting for.
import { isServer } from '../../machine/roles';
import type { MachineRecord } from '../../stored/machine';
import type { PoolRecord } from '../../stored/owners';
import { someOf } from '../../text';
import { isRestoring } from '../restore/state';
import type { ClusterStatus } from '../schema';
import { canFound } from './founding';
import {
  type ClusterInventory,
  evenEtcdWarning,
  isLive,
  isLost,
  notAt,
  serverPoolsOf,
  serversOf,
  workerPoolsOf,
} from './inventory';
import {
  CERTIFICATE_LIFE_MS,
  certifiedAt,
  dueForRenewal,
  enrolmentActions,
  firstRenewalAt,
  newerThanSpec,
  unhealthyServers,
} from './plan';
import { isFounded } from './state';
import { compareVersions } from './version';
import { closedFor } from './windows';

export type ManagedStatus = Pick<
  ClusterStatus,
  'machines' | 'version' | 'versions' | 'waitingFor' | 'stalled' | 'warnings' | 'window'
>;
type Wait = Pick<ClusterStatus, 'waitingFor' | 'stalled' | 'window'>;

const names = (machines: MachineRecord[]): string =>
  someOf(machines.map(({ metadata }) => metadata.name).sort());
const waiting = (waitingFor: string): Wait => ({ waitingFor, stalled: false });
const stalled = (waitingFor: string): Wait => ({ waitingFor, stalled: true });

export const CONTROL_PLANE_LOST =
  'The control plane is lost, and Tenure never founds a cluster twice. You can restore a snapshot, with tenure restore cluster.';

/** `errors` are those of the actions that have just failed. */
export function managedStatusOf(inventory: ClusterInventory, errors: string[], now: number): ManagedStatus {
  const live = inventory.machines.filter(isLive);
  // An adoption learns its machine's version only at its second step.
  const versions = [...new Set(live.flatMap(({ status }) => status.version ?? []))]
    .sort(compareVersions)
    .map((version) => {
      const machines = live.filter(({ status }) => status.version === version);
      const controlPlane = machines.filter(({ spec }) => isServer(spec.roles)).length;
      return { version, controlPlane, workers: machines.length - controlPlane };
    });
  const wait = isFounded(inventory.cluster) ? waitOf(inventory, now) : foundingWait(inventory);
  return {
    machines: inventory.machines.length,
    version: versions.length === 1 ? versions[0]!.version : undefined,
    versions,
    stalled: wait.stalled,
    window: wait.window && { ...wait.window, isIdle: wait.window.isIdle && errors.length === 0 },
    waitingFor: [...errors, wait.waitingFor].join(' ').trim(),
    warnings: warningsOf(inventory, now),
  };
}

function foundingWait(inventory: ClusterInventory): Wait {
  const { cluster, machines } = inventory;
  const failing = serverPoolsOf(inventory).find(({ status }) => status.lastFailure);
  if (failing) return poolWait('Founding the cluster.', failing);
  const founder = machines.find(({ metadata }) => metadata.uid === cluster.founding?.founder?.uid);
  if (founder) return waiting(`Waiting for the machine ${founder.metadata.name} to found the cluster.`);
  const roles =
    cluster.spec.distribution === 'kubeadm' ? 'the role control-plane' : 'the roles control-plane and etcd';
  return machines.some(({ spec }) => canFound(cluster.spec, spec.roles))
    ? waiting('Waiting for a control-plane machine to found the cluster.')
    : waiting(`Waiting for a machine with ${roles}, which founds the cluster. Apply a pool of them.`);
}

/** The cases are in the order in which a founding and an upgrade pass through them. */
function waitOf(inventory: ClusterInventory, now: number): Wait {
  const { spec, status, managed } = inventory.cluster;
  const { controlPlaneVersion, workerVersion, controlPlaneComplete } = managed!;
  if (isRestoring(inventory.cluster)) {
    const { snapshot, message, stalled = false } = status.restore!;
    return { waitingFor: `Restoring the snapshot ${snapshot}. ${message}`, stalled };
  }
  if (isLost(inventory)) return stalled(CONTROL_PLANE_LOST);
  if (status.state === 'Unreachable') {
    return waiting(
      'The control plane does not answer. If etcd has lost its quorum for good, restore a snapshot, with tenure restore cluster.',
    );
  }
  if (!managed!.isSetUp || enrolmentActions(inventory).length > 0) return waiting('Setting the cluster up.');
  const serverPool = serverPoolsOf(inventory).find((pool) => !pool.status.settled);
  if (!controlPlaneComplete) {
    return poolWait('The control-plane machines are joining, one at a time.', serverPool);
  }

  if (spec.version !== controlPlaneVersion) {
    const [newer, unhealthy] = [newerThanSpec(inventory), unhealthyServers(inventory)];
    if (newer.length > 0) {
      return stalled(
        `${names(newer)} already got ${controlPlaneVersion}, and Kubernetes has no downgrade. Set spec.version to that.`,
      );
    }
    if (compareVersions(spec.version!, controlPlaneVersion) < 0) {
      return waiting(`Taking the upgrade to ${controlPlaneVersion} back.`);
    }
    const closed = closedFor('beginUpgrade', inventory, now);
    if (closed) return windowWait(`The upgrade to ${spec.version}`, closed);
    const cause = unhealthy.length > 0 ? `the Node of ${names(unhealthy)} to be Ready` : 'an etcd snapshot';
    return waiting(`The upgrade to ${spec.version} is waiting for ${cause}.`);
  }
  if (workerVersion !== controlPlaneVersion) {
    const outdated = notAt(controlPlaneVersion, serversOf(inventory));
    const closed = !serverPool && outdated.length === 0 && closedFor('finishUpgrade', inventory, now);
    if (closed) {
      return windowWait(
        `The upgrade of kube-proxy, DNS and the worker nodes to ${controlPlaneVersion}`,
        closed,
      );
    }
    return rolloutWait(`Upgrading the control plane to ${controlPlaneVersion}.`, serverPool, outdated);
  }
  const ahead = serverPoolsOf(inventory).find(
    ({ version }) => version && compareVersions(version, controlPlaneVersion) > 0,
  );
  if (ahead) return waiting(`Taking the pool ${ahead.metadata.name} back to ${controlPlaneVersion}.`);
  const outdated = notAt(workerVersion, inventory.machines).filter(
    (machine) => machine.owner || isLive(machine),
  );
  // A takeover upgrades nothing, so worker nodes that were behind then wait for the next upgrade.
  if (outdated.length === 0 || workerVersion === managed!.takeover?.version) return waiting('');
  const rolling = workerPoolsOf(inventory).filter((pool) => !pool.status.settled);
  return rolloutWait(
    `Upgrading the worker nodes to ${workerVersion}.`,
    rolling.find(({ status }) => status.lastFailure ?? status.failedUpgrade) ??
      rolling.find(({ status }) => !status.window?.isIdle) ??
      rolling[0],
    outdated,
  );
}

function windowWait(subject: string, { opensAt }: { opensAt?: string }): Wait {
  if (!opensAt) {
    return stalled(
      `${subject} waits, because the control plane's windows never meet the cluster's. Let them overlap.`,
    );
  }
  return {
    ...waiting(`${subject} waits for the maintenance window that opens at ${opensAt}.`),
    window: { opensAt, isIdle: true },
  };
}

function poolWait(stage: string, pool: PoolRecord | undefined): Wait {
  if (!pool) return waiting(stage);
  const { lastFailure, failedUpgrade, paused, message, window } = pool.status;
  return {
    waitingFor: `${stage} Pool ${pool.metadata.name}: ${message}`,
    stalled: Boolean(lastFailure ?? failedUpgrade) || paused,
    window: window && { opensAt: window.opensAt, isIdle: window.isIdle },
  };
}

function rolloutWait(stage: string, pool: PoolRecord | undefined, outdated: MachineRecord[]): Wait {
  if (pool || outdated.length === 0 || outdated.some(({ owner }) => owner)) return poolWait(stage, pool);
  return stalled(`${stage} No pool replaces ${names(outdated)}, so delete and create each of them yourself.`);
}

function renewalWarning(due: MachineRecord[], notBefore: number, now: number): string {
  const dayOf = (time: number): string => new Date(time).toISOString().slice(0, 10);
  const expiry = dayOf(Math.min(...due.map(certifiedAt)) + CERTIFICATE_LIFE_MS);
  const when = now < notBefore ? `on ${dayOf(notBefore)}` : 'when the control plane is healthy';
  return `The certificates of ${names(due)} expire on ${expiry}. Its pool replaces it, or renews them in place, ${when}. If it is in no pool, replace it yourself.`;
}

function warningsOf(inventory: ClusterInventory, now: number): string[] {
  const { cluster, machines } = inventory;
  const due = dueForRenewal(inventory, now);
  const withoutNetwork = machines.filter(
    ({ footprint, status }) => status.phase === 'Running' && footprint.neverReady,
  );
  return [
    evenEtcdWarning(inventory),
    due.length > 0 && renewalWarning(due, firstRenewalAt(cluster), now),
    ...(cluster.managed!.takeover?.warnings ?? []),
    withoutNetwork.length > 0 &&
      !cluster.spec.addons?.length &&
      `The Node of ${names(withoutNetwork)} has never been Ready, and the cluster has no add-ons. It may need a network plug-in.`,
  ].filter((warning) => typeof warning === 'string');
}
