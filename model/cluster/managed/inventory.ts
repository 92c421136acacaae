// What the plan and the status of a managed cluster are computed from.
import { isServer, runsEtcd } from '../../machine/roles';
import type { MachineRecord } from '../../stored/machine';
import type { ClusterRecord, PoolRecord } from '../../stored/owners';
import { isManaged } from './state';

export interface ClusterInventory {
  cluster: ClusterRecord;
  /** The cluster's pools and machines, from lists that may lag a moment. */
  pools: PoolRecord[];
  machines: MachineRecord[];
}

export const serversOf = ({ machines }: ClusterInventory): MachineRecord[] =>
  machines.filter(({ spec }) => isServer(spec.roles));

/** The pools of control-plane and etcd machines, in the order in which they are upgraded, which has etcd first. */
export function serverPoolsOf({ cluster, pools }: ClusterInventory): PoolRecord[] {
  const rank = ({ spec }: PoolRecord): number => (runsEtcd(cluster.spec, spec.template.roles) ? 0 : 1);
  return pools
    .filter(({ spec, deletion }) => !deletion && isServer(spec.template.roles))
    .sort((one, other) => rank(one) - rank(other));
}

export function workerPoolsOf({ pools }: ClusterInventory): PoolRecord[] {
  return pools.filter(({ spec, deletion }) => !deletion && !isServer(spec.template.roles));
}

/** Whether the machine has joined, and its instance is not known to be gone. */
export function isLive({ footprint, status }: MachineRecord): boolean {
  return (
    Boolean(footprint.served) &&
    !footprint.clean &&
    !['gone', 'remnant', 'quarantined'].includes(status.instanceState!)
  );
}

export const isStarting = ({ status }: MachineRecord): boolean =>
  status.phase === 'Pending' || status.phase === 'Provisioning';

/** The machines among these that run another version, or are about to. */
export function notAt(version: string, machines: MachineRecord[]): MachineRecord[] {
  return machines.filter(
    (machine) => (isLive(machine) || isStarting(machine)) && machine.status.version !== version,
  );
}

/** In a cluster that Tenure has taken over: the machines that have yet to learn of that, or of their certificates' age. */
export function toEnrol({ cluster, machines }: ClusterInventory): MachineRecord[] {
  if (!cluster.managed?.takeover) return [];
  return machines.filter(
    ({ spec, status, footprint }) =>
      status.phase === 'Running' &&
      (!isManaged(footprint.cluster!.spec) || (spec.adopt && isServer(spec.roles) && !footprint.certifiedAt)),
  );
}

/** Whether a founded cluster has no control-plane machine left. One that is still in its create may be the founder. */
export function isLost(inventory: ClusterInventory): boolean {
  const { founding, restore } = inventory.cluster;
  const { foundedAt } = founding ?? {};
  const founder = restore?.founding?.founder ?? founding?.founder;
  const survives = (machine: MachineRecord): boolean =>
    isLive(machine) || (machine.metadata.uid === founder?.uid && isStarting(machine));
  return foundedAt !== undefined && !serversOf(inventory).some(survives);
}

/** Returns a warning if the pools and the single machines add up to an even number of etcd members. */
export function evenEtcdWarning({ cluster, pools, machines }: ClusterInventory): string | undefined {
  const inPools = pools
    .filter(({ spec, deletion }) => !deletion && runsEtcd(cluster.spec, spec.template.roles))
    .reduce((sum, { spec }) => sum + spec.replicas, 0);
  const single = machines.filter(
    ({ spec, owner, deletion }) => !owner && !deletion && runsEtcd(cluster.spec, spec.roles),
  );
  const members = inPools + single.length;
  return members > 0 && members % 2 === 0
    ? `The cluster ${cluster.metadata.name} is to have ${members} etcd members. An even number survives no more failures than ${members - 1} would, so choose an odd one.`
    : undefined;
}
