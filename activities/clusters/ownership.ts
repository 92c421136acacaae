import { machineUidOf } from '../../kubernetes/identity';
import { isUnreachable, type Node } from '../../kubernetes/objects';
import type { MachineRef } from '../../model/machine-ref';
import { isManaged } from '../../model/managed/state';
import type { EtcdMember } from '../../model/quorum';
import { runsEtcd } from '../../model/roles';
import type { Dependencies } from '../dependencies';
import type { EtcdClusters } from '../etcd/cluster';

/** The answer is cached this long, because hundreds of machines ask at once when their cluster is deleted. */
const GOOD_FOR_MS = 2_000;

/**
 * Decides whether a Kubernetes cluster keeps running when its Cluster is deleted. It does if Tenure does not own all of
 * it.
 */
export class ClusterOwnership {
  private readonly answers = new Map<string, Promise<boolean>>();

  constructor(private readonly services: Dependencies & { etcds: EtcdClusters }) {}

  /** Throws if the cluster cannot be read. */
  outlivesDelete(ref: Pick<MachineRef, 'cluster' | 'clusterName'>): Promise<boolean> {
    const key = `${ref.clusterName}/${ref.cluster!.id}`;
    if (!this.answers.has(key)) {
      const answer = this.read(ref);
      this.answers.set(key, answer);
      void answer.catch(() => {}).then(() => setTimeout(() => this.answers.delete(key), GOOD_FOR_MS).unref());
    }
    return this.answers.get(key)!;
  }

  private async read(ref: Pick<MachineRef, 'cluster' | 'clusterName'>): Promise<boolean> {
    // A cluster that Tenure has founded ends with its keys.
    if (isManaged(ref.cluster!.spec)) return false;
    const { store, clusters, etcds } = this.services;
    // The machines are read before the Nodes. Otherwise the Node of a machine that is deleted in between would seem not
    // to be Tenure's.
    const machines = await store.fleet.machines({ cluster: ref.clusterName });
    const uids = new Set(machines.map(({ metadata }) => metadata.uid));
    const api = await clusters.of(ref).apiFor(ref);

    // If Tenure owns etcd members, only the other members decide, because no worker node works without etcd.
    if (machines.some(({ spec }) => runsEtcd(ref.cluster!.spec, spec.roles))) {
      const names = new Set(machines.map(({ metadata }) => metadata.name));
      const survives = ({ machine, name, healthy }: EtcdMember): boolean =>
        machine === '' || (healthy && !(machine === undefined ? names.has(name) : uids.has(machine)));
      return (await etcds.of(ref).memberList.next(0)).some(survives);
    }
    return (await api.list<Node>('/api/v1/nodes')).items.some((node) => {
      const uid = machineUidOf(node);
      // An unreachable Node with Tenure's label was left by an earlier delete, and does not count.
      return !uid || (!uids.has(uid) && !isUnreachable(node));
    });
  }
}
