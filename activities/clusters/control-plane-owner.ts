import type { Clock } from '../../io/clock';
import { isServerNode, type Node } from '../../kubernetes/objects';
import type { ClusterStatus } from '../../model/cluster/schema';
import { isBeingAdopted } from '../../model/machine/record';
import { isServer } from '../../model/machine/roles';
import type { MachineRecord } from '../../model/stored/machine';
import type { ClusterOwnership } from './ownership';

type Owner = ClusterStatus['controlPlaneOwner'];

/** An etcd member can come without a Node, so the question is asked this often even if no Node has changed. */
const GOOD_FOR_MS = 60_000;
const RETRY_MS = 5_000;

/** Keeps track, for a cluster's watcher, of whose its control plane is. That decides its delete once it is dead. */
export class ControlPlaneOwner {
  private asked?: { situation: string; againAt: number };

  constructor(
    private readonly ownership: ClusterOwnership,
    private readonly clusterName: string,
    public current: Owner,
    private readonly clock: Clock,
  ) {}

  async update(all: ReadonlyMap<string, Node>, machines: MachineRecord[]): Promise<void> {
    const nodes = [...all.values()].filter(isServerNode);
    const servers = machines.filter(
      (machine) => isServer(machine.spec.roles) && machine.footprint.cluster && !isBeingAdopted(machine),
    );
    const situation = [...nodes, ...servers].map(({ metadata }) => metadata.uid).join();
    if (situation === this.asked?.situation && this.clock.now() < this.asked.againAt) return;
    const ref = { clusterName: this.clusterName, cluster: servers[0]?.footprint.cluster };
    let waitMs = GOOD_FOR_MS;
    try {
      const isAll = ref.cluster && (await this.ownership.isAllTenures(ref, nodes, machines));
      // Without a machine in it, a control plane that has Nodes is someone else's.
      this.current = isAll ? 'tenure' : nodes.length > 0 || ref.cluster ? 'others' : undefined;
    } catch {
      // An earlier answer holds only for the control plane that it was about.
      if (situation !== this.asked?.situation && this.current === 'tenure') this.current = undefined;
      waitMs = RETRY_MS;
    }
    this.asked = { situation, againAt: this.clock.now() + waitMs };
  }
}
