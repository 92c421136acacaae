// What stands in the way of a restore, and what it loses.
import { ageOf } from '../../duration';
import type { MachineRecord } from '../../stored/machine';
import type { PoolRecord } from '../../stored/owners';
import { count, someOf } from '../../text';
import { canFound } from '../managed/founding';
import { type ClusterInventory, serverPoolsOf, serversOf } from '../managed/inventory';
import type { ListedSnapshot } from '../snapshots/schema';
import { isRestoring } from './state';
import { restoredVersion, takesDataOf } from './version';

const REVISIONS_BEGIN_AT = Date.parse('2020-01-01T00:00:00Z');
/** No etcd takes this many writes. */
const REVISIONS_PER_MS = 100;

/**
 * The revision at which a restored etcd starts. It follows the clock and not the snapshot, so it is beyond every revision
 * that a watcher has seen, also if an earlier restore is undone or repeated.
 */
export const revisionAt = (now: number): number => Math.floor(now - REVISIONS_BEGIN_AT) * REVISIONS_PER_MS;

export const namesOf = (machines: Pick<MachineRecord, 'metadata'>[]): string[] =>
  machines.map(({ metadata }) => metadata.name).sort();

/** The pools that can make the first machine of the new control plane. */
export const foundingPoolsOf = (inventory: ClusterInventory): PoolRecord[] =>
  serverPoolsOf(inventory).filter(
    ({ spec }) => spec.replicas > 0 && canFound(inventory.cluster.spec, spec.template.roles),
  );

/** The versions that the first machine can have. */
function newVersionsOf(inventory: ClusterInventory, snapshot: ListedSnapshot): string[] {
  const { cluster } = inventory;
  const given = restoredVersion(cluster, snapshot);
  return foundingPoolsOf(inventory).map(
    ({ version }) => given ?? version ?? cluster.managed!.controlPlaneVersion,
  );
}

/** Says why this snapshot cannot be restored now, if it cannot. */
export function restoreObstacle(inventory: ClusterInventory, snapshot: ListedSnapshot): string | undefined {
  const { metadata, spec } = inventory.cluster;
  if (foundingPoolsOf(inventory).length === 0) {
    const roles =
      spec.distribution === 'kubeadm' ? 'the role control-plane' : 'the roles control-plane and etcd';
    return `A restore replaces the control-plane machines, and the cluster ${metadata.name} has no pool that makes them. Apply one with ${roles} first.`;
  }
  const guarded = serversOf(inventory).filter(({ spec, deletion }) => spec.protected && !deletion);
  if (guarded.length > 0) {
    return `A restore destroys the control-plane machines, and ${someOf(namesOf(guarded))} is protected. Apply it, or its pool's template, without protected first.`;
  }
  const version = newVersionsOf(inventory, snapshot).find((each) => !takesDataOf(each, snapshot));
  return (
    version &&
    `The snapshot ${snapshot.id} is of ${snapshot.version}, and the new control plane would run ${version}. It can take only data of its own minor version or of the one before. Choose another snapshot.`
  );
}

/** Whether Tenure cannot destroy the machine's host now, and so could not confirm that it is off. */
export const isOutOfReach = ({ status, deletion }: MachineRecord): boolean =>
  status.instanceState !== 'gone' &&
  Boolean(status.instanceError || status.instanceState === 'quarantined' || deletion?.keep);

export const assumeOffAdvice = (names: string[]): string =>
  `Tenure cannot confirm that ${someOf(names, 10)} is off, and an old member that came back would serve the old data. Make sure that those hosts stay off, and then ask for the restore with --assume-off.`;

export function lossesOf(inventory: ClusterInventory, snapshot: ListedSnapshot, now: number): string[] {
  const servers = serversOf(inventory);
  const newer = inventory.machines.filter(
    (machine) => !servers.includes(machine) && machine.metadata.creationTimestamp > snapshot.time,
  );
  const otherVersion = newVersionsOf(inventory, snapshot).find((each) => each !== snapshot.version);
  const running = isRestoring(inventory.cluster) && inventory.cluster.status.restore!;
  return [
    `Every change in the cluster since ${snapshot.time} is lost, which is the last ${ageOf(snapshot.time, now)}. The data in volumes is not taken back.`,
    servers.length > 0 &&
      `It destroys ${count(servers.length, 'control-plane machine')} without a drain: ${someOf(namesOf(servers), 10)}. The API is down until a new one runs.`,
    running &&
      `It takes the place of the restore of ${running.snapshot}, which ${running.by} has asked for at ${running.startedAt}.`,
    otherVersion && `The new control plane runs ${otherVersion}, and not the snapshot's version.`,
    servers.length > 0 && 'If an etcd member still answers, its data is first saved as another snapshot.',
    newer.length > 0 &&
      `The snapshot is older than ${count(newer.length, 'worker node')}, whose pods are all ended: ${someOf(namesOf(newer), 10)}.`,
  ].filter((sentence) => typeof sentence === 'string');
}
