import { isUnreachable, type Node } from '../../kubernetes/objects';
import type { MachineRef } from '../../model/machine-ref';
import type { EtcdMember } from '../../model/quorum';
import { runsEtcd, UID_LABEL } from '../../model/roles';
import type { Dependencies } from '../dependencies';
import type { EtcdClusters } from '../etcd/cluster';

/** Hundreds of machines ask at once when their cluster is deleted. */
const GOOD_FOR_MS = 2_000;

/** Whether a Kubernetes cluster lives on when its Cluster is deleted, because Tenure does not own all of it. */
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
    const { store, clusters, etcds } = this.services;
    // The machines are read first. The Node of one that is deleted in between would otherwise look like a stranger's.
    const machines = await store.fleet.machines({ cluster: ref.clusterName });
    const uids = new Set(machines.map(({ metadata }) => metadata.uid));
    const api = await clusters.of(ref).apiFor(ref);

    // Worker nodes do not outlive the last etcd member, whoever owns them.
    if (machines.some(({ spec }) => runsEtcd(ref.cluster!.spec, spec.roles))) {
      const names = new Set(machines.map(({ metadata }) => metadata.name));
      const survives = ({ machine, name, healthy }: EtcdMember): boolean =>
        machine === '' || (healthy && !(machine === undefined ? names.has(name) : uids.has(machine)));
      return (await etcds.of(ref).memberList.next(0)).some(survives);
    }
    return (await api.list<Node>('/api/v1/nodes')).items.some((node) => {
      const uid = node.metadata.labels?.[UID_LABEL];
      // A silent Node with a machine's label is one that an earlier delete could not remove.
      return !uid || (!uids.has(uid) && !isUnreachable(node));
    });
  }
}
