import { expiringMap } from '../../io/expiring-map';
import { withTimeout } from '../../io/timeout';
import { Unreachable } from '../../kubernetes/api';
import { identityOf, isNodeOf, machineUidOf, ownMember } from '../../kubernetes/identity';
import { isServerNode, isUnreachable, type Node } from '../../kubernetes/objects';
import { isManaged } from '../../model/cluster/managed/state';
import type { EtcdMember } from '../../model/cluster/quorum';
import type { ClusterSpec } from '../../model/cluster/schema';
import { isBeingAdopted, isKept } from '../../model/machine/record';
import type { MachineRef } from '../../model/machine/ref';
import { canAskEtcd, isServer, runsEtcd } from '../../model/machine/roles';
import type { Deletion, MachineRecord } from '../../model/stored/machine';
import type { Dependencies } from '../dependencies';
import type { EtcdClusters } from '../etcd/cluster';

type ClusterRef = Pick<MachineRef, 'cluster' | 'clusterName'>;

/** The answer is cached this long, because hundreds of machines ask at once when their cluster is deleted. */
const GOOD_FOR_MS = 2_000;
/** A cluster that Tenure has founded gets this long to show a control-plane node that is no longer Tenure's. */
const FOUNDED_ANSWERS_WITHIN_MS = 3_000;

/**
 * Decides whether a Kubernetes cluster ends when its Cluster is deleted. It does only if all of its control plane is known
 * to be Tenure's.
 */
export class ClusterOwnership {
  private readonly answers = expiringMap<Promise<boolean>>(GOOD_FOR_MS, () =>
    this.services.store.clock.monotonic(),
  );

  constructor(private readonly services: Dependencies & { etcds: EtcdClusters }) {}

  /** Throws if that is not known. */
  ownsControlPlane(ref: ClusterRef): Promise<boolean> {
    const key = `${ref.clusterName}/${ref.cluster!.id}`;
    const known = this.answers.get(key);
    if (known) return known;
    const answer = this.read(ref);
    // Its time begins to run when it is settled.
    this.answers.set(key, answer, { ttl: 0 });
    void answer.catch(() => {}).then(() => this.answers.set(key, answer));
    return answer;
  }

  /** Whether nothing of the machine's cluster survives the delete that has reached the machine. */
  async endsWithCluster(ref: MachineRef, { nothingSurvives, force }: Partial<Deletion>): Promise<boolean> {
    // The control plane goes all at once, and then cannot be asked. Its delete was begun on the cluster's own answer.
    if (nothingSurvives && isServer(ref.roles)) return true;
    if (force && !isServer(ref.roles)) return false;
    const record = await this.services.store.clusters.read(ref.clusterName!);
    if (record && (!record.deletion || record.deletion.keep)) return false;
    return this.ownsControlPlane(ref);
  }

  /**
   * Whether nothing of the machine's cluster is left to ask. It is too early for that while its Cluster is being deleted,
   * because a hook can keep the control plane up for days.
   */
  async hasEnded(ref: MachineRef): Promise<boolean> {
    if (ref.deletion?.nothingSurvives && isServer(ref.roles)) return true;
    const { clusters } = this.services.store;
    if (await clusters.read(ref.clusterName!)) return false;
    // A cluster that lives on is as silent as a dead one, once Tenure has removed its keys.
    const last = await clusters.readLatest(ref.clusterName!);
    // Only its own record says which it is. A move leaves that behind, and a later Cluster of its name hides it.
    if (!last || (isManaged(ref.cluster!.spec) && last.metadata.uid !== ref.cluster!.id)) return false;
    if (last.deletion?.keep || last.status.controlPlaneOwner === 'others') return false;
    return this.ownsControlPlane(ref);
  }

  private async read(ref: ClusterRef): Promise<boolean> {
    const { store } = this.services;
    // The machines are read before the Nodes. Otherwise the Node of a machine that is deleted in between would seem not
    // to be Tenure's.
    const machines = await store.fleet.machines({ cluster: ref.clusterName });
    const isLetGo = (machine: MachineRecord): boolean => isKept(machine) && machine.status.phase !== 'Failed';
    if (machines.some((machine) => isServer(machine.spec.roles) && isLetGo(machine))) return false;
    const isFounded = wasFoundedByTenure(ref.cluster!.spec);
    try {
      const answer = this.serverNodes(ref).then((nodes) => this.isAllTenures(ref, nodes, machines));
      return await (isFounded ? withTimeout(answer, FOUNDED_ANSWERS_WITHIN_MS, store.clock) : answer);
    } catch (error) {
      // A dead cluster cannot be asked whose it is, so its watcher's last answer counts. One that refuses Tenure is alive.
      const lastSeen = (await store.clusters.read(ref.clusterName!))?.status.controlPlaneOwner;
      if (isFounded ? lastSeen !== 'others' : lastSeen === 'tenure' && error instanceof Unreachable) {
        return true;
      }
      throw error;
    }
  }

  /** `nodes` are the cluster's control-plane and etcd Nodes. Throws if etcd has to be asked, and does not answer. */
  async isAllTenures(ref: ClusterRef, nodes: Node[], machines: MachineRecord[]): Promise<boolean> {
    // The instance of an adoption that has not finished outlives its machine.
    const servers = machines.filter((machine) => isServer(machine.spec.roles) && !isBeingAdopted(machine));
    // In a cluster that Tenure has founded, a Node outlives it only if it was let go, added by hand or forgotten.
    if (wasFoundedByTenure(ref.cluster!.spec)) {
      const others = nodes.filter((node) => !hasMachine(node, servers));
      return (await Promise.all(others.map((node) => this.endsByItsMark(node, machines)))).every(Boolean);
    }
    // An earlier delete has left such a Node. One that is only not Ready may be of a server that a restore has forgotten.
    const isLeft = (node: Node): boolean => machineUidOf(node) !== '' && isUnreachable(node);
    // If Tenure has etcd members, only the other members decide, because nothing works without etcd.
    if (
      canAskEtcd(ref.cluster!.spec) &&
      servers.some(({ spec }) => runsEtcd(ref.cluster!.spec, spec.roles))
    ) {
      const members = await this.services.etcds.of(ref).memberList.next(0);
      const own = servers.map((machine) => {
        const identity = { ...identityOf(machine), etcd: machine.footprint.etcd };
        const nodeNames = nodes
          .filter((node) => isNodeOf(node, identity))
          .map(({ metadata }) => metadata.name);
        return ownMember(members, { ...identity, nodeNames });
      });
      const leftUids = nodes.filter(isLeft).map(machineUidOf);
      const isDead = ({ machine = '', healthy }: EtcdMember): boolean =>
        !healthy && leftUids.includes(machine);
      if (own.some(Boolean)) return members.every((member) => own.includes(member) || isDead(member));
    }
    return (
      nodes.some((node) => hasMachine(node, servers)) &&
      nodes.every((node) => hasMachine(node, servers) || isLeft(node))
    );
  }

  /** Whether a Node has Tenure's mark, and is either a dead server's or that of a machine whose delete destroys it. */
  private async endsByItsMark(node: Node, machines: MachineRecord[]): Promise<boolean> {
    const uid = machineUidOf(node);
    if (!uid) return false;
    const listed = machines.find(({ metadata }) => metadata.uid === uid);
    if (listed) return !isBeingAdopted(listed);
    if (isUnreachable(node)) return true;
    // The list of machines lags, so only a consistent read shows that the server is an orphan.
    const machine = await this.services.store.machines.readByUid(uid, node.metadata.name);
    return machine !== undefined && !isBeingAdopted(machine);
  }

  private async serverNodes(ref: ClusterRef): Promise<Node[]> {
    const api = await this.services.clusters.of(ref).apiFor(ref);
    return (await api.list<Node>('/api/v1/nodes')).items.filter(isServerNode);
  }
}

const wasFoundedByTenure = (spec: ClusterSpec): boolean => isManaged(spec) && !spec.takeover;

const hasMachine = (node: Node, machines: MachineRecord[]): boolean =>
  machines.some((machine) => isNodeOf(node, identityOf(machine)));
