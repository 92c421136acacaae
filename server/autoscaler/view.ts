// A cluster's autoscaled pools as the autoscaler sees them at one moment. Nothing here makes a call.
import { identityOf, nodeIn } from '../../kubernetes/identity';
import type { Node } from '../../kubernetes/objects';
import { ownProviderId } from '../../model/pool/autoscale';
import { isLeaving, isMemberOf, memberOf, type PoolRecord } from '../../model/pool/members';
import { placementsByZone, TOPOLOGY_LABEL, ZONE_LABEL } from '../../model/pool/placements';
import { TenureError } from '../../model/problem';
import type { MachineRecord } from '../../model/record';
import { UID_ANNOTATION, UID_LABEL } from '../../model/roles';
import { mebibytes } from '../../model/size';
import { ERROR_CLASSES, INSTANCE_STATES, type NodeRef } from './protocol';

/** A replica that has no machine, because the pool's creates fail, is shown as an instance with that error. */
const unfilledId = (pool: string, index: number): string => `tenure://unfilled/${pool}/${index}`;
const UNFILLED = /^tenure:\/\/unfilled\/([^/]+)\/\d+$/;

export class ClusterView {
  readonly pools: Map<string, PoolRecord>;
  private readonly providerIds = new Map<MachineRecord, string>();
  private readonly byProviderId = new Map<string, MachineRecord>();

  constructor(pools: PoolRecord[], machines: MachineRecord[], nodes: ReadonlyMap<string, Node>) {
    this.pools = new Map(pools.map((pool) => [pool.metadata.name, pool]));
    for (const machine of machines) {
      const { uid } = machine.metadata;
      const pool = this.pools.get(machine.owner?.name ?? '');
      if (!pool || !isMemberOf(machine, pool.metadata.uid)) continue;
      // The autoscaler matches instances with Nodes by this ID, whoever has set it.
      const id = nodeIn(nodes, identityOf(machine))?.spec?.providerID || ownProviderId(uid);
      this.providerIds.set(machine, id);
      this.byProviderId.set(id, machine).set(ownProviderId(uid), machine);
    }
  }

  /** Another cluster's pool is reported as one that does not exist. */
  pool(name: string): PoolRecord {
    const pool = this.pools.get(name);
    if (!pool) throw new TenureError(404, `This cluster has no autoscaled pool ${name}.`);
    return pool;
  }

  /** A Node is found by its machine's UID, and never by its name, which a later machine may have. */
  machineOf({ providerID, labels, annotations }: NodeRef): MachineRecord | undefined {
    const uid = annotations[UID_ANNOTATION] ?? labels[UID_LABEL];
    return this.byProviderId.get(uid === undefined ? providerID : ownProviderId(uid));
  }

  poolOf(node: NodeRef): PoolRecord | undefined {
    return this.pools.get(this.machineOf(node)?.owner!.name ?? UNFILLED.exec(node.providerID)?.[1] ?? '');
  }

  instancesOf({ metadata: { name }, spec, status: { lastFailure } }: PoolRecord): object[] {
    const instances = [...this.providerIds].flatMap(([machine, id]) => {
      const member = memberOf(machine);
      if (machine.owner!.name !== name || member.fault === 'create') return [];
      const state = isLeaving(member) ? 'deleting' : member.state === 'starting' ? 'creating' : 'running';
      return [{ id, status: { state: INSTANCE_STATES[state] } }];
    });
    if (!lastFailure) return instances;
    const filled = instances.filter(({ status }) => status.state !== INSTANCE_STATES.deleting).length;
    const { reason, cause, message } = lastFailure;
    const error = {
      code: cause ?? reason,
      message,
      class: cause ? ERROR_CLASSES.outOfResources : ERROR_CLASSES.other,
    };
    const unfilled = Array.from({ length: Math.max(0, spec.replicas - filled) }, (_, index) => ({
      id: unfilledId(name, index),
      status: { state: INSTANCE_STATES.creating, error },
    }));
    return [...instances, ...unfilled];
  }
}

export function groupOf({ metadata: { name }, spec: { autoscale }, status }: PoolRecord): object {
  return {
    id: name,
    minSize: autoscale!.min,
    maxSize: autoscale!.max,
    debug: `pool/${name}: ${status.message}`,
  };
}

/** The Node that a new machine of the pool would have. With several zones, it has only what the template gives them all. */
export function templateNodeOf({ metadata: { name }, spec }: PoolRecord): object | undefined {
  if (!spec.autoscale!.node) return undefined;
  const {
    cpu,
    memory,
    ephemeralStorage,
    pods = 110,
    architecture = 'amd64',
    resources,
  } = spec.autoscale!.node;
  const {
    zone,
    spec: { node },
  } = spec.zones?.length === 1 ? placementsByZone(spec)[0]![0]! : { zone: undefined, spec: spec.template };
  const quantities = Object.entries({
    ...resources,
    cpu: `${Math.round(cpu * 1_000)}m`,
    memory: `${mebibytes(memory)}Mi`,
    pods,
    ...(ephemeralStorage && { 'ephemeral-storage': `${mebibytes(ephemeralStorage)}Mi` }),
  });
  const capacity = Object.fromEntries(
    quantities.map(([resource, amount]) => [resource, { string: String(amount) }]),
  );
  const labels = {
    'kubernetes.io/hostname': `${name}-new`,
    'kubernetes.io/os': 'linux',
    'kubernetes.io/arch': architecture,
    ...(zone && { [ZONE_LABEL]: zone, [TOPOLOGY_LABEL]: zone }),
    ...node?.labels,
  };
  return {
    metadata: { name: `${name}-new`, labels },
    spec: { taints: node?.taints },
    status: { capacity, allocatable: capacity, conditions: [{ type: 'Ready', status: 'True' }] },
  };
}
