// What people do to Nodes with kubectl, behind Tenure's back.
import { machineUidOf } from '../../../kubernetes/identity';
import { isServerNode, isUnreachable } from '../../../kubernetes/objects';
import { UID_LABEL } from '../../../model/machine/roles';
import { kernel, SECOND } from '../kernel';
import type { Kubelet } from '../world/kubernetes/kubelet';
import { EXCLUDED, isSameTaint, retaint, taintsOn } from '../world/kubernetes/node-objects';
import type { Actions } from './action';
import { restart } from './kubelets';
import { type NodeTurn, onCluster, onNode } from './nodes';
import { outageMs } from './outages';

const hasNode = ({ node, cluster }: Kubelet) => Number(Boolean(node) && cluster.api.isServing);
const isCordoned = (kubelet: Kubelet) => hasNode(kubelet) && Number(kubelet.node!.spec?.unschedulable ?? 0);

const isInMaintenance = ({ cluster, host }: Kubelet) =>
  cluster.world.records.machines.get(host.tags?.uid ?? '')?.status.maintenance;

/** Those that Kubernetes does not put back at once. */
const liftableTaints = ({ node }: Kubelet) =>
  taintsOn(node).filter(({ key }) => !key.includes('kubernetes.io/'));

function setCordon({ cluster, kubelet, name, say }: NodeTurn, isOn: boolean) {
  if (!hasNode(kubelet)) return;
  say(`kubectl ${isOn ? 'cordon' : 'uncordon'} %`);
  cluster.api.objects.patch('nodes', name, { spec: { unschedulable: isOn || null } });
}

/** Undoes a change after a while, unless the Node is another one by then. */
function forAWhile({ world, random, cluster, kubelet }: NodeTurn, undo: () => void) {
  const { uid } = kubelet.node!.metadata;
  world.lasting(outageMs(random), () => cluster.after(0, () => kubelet.node?.metadata.uid === uid && undo()));
}

export const kubectlActions: Actions = {
  cordon: onNode(0.4, (turn) => setCordon(turn, true), hasNode),

  uncordon: onNode(0.5, (turn) => setCordon(turn, false), isCordoned),

  excludeFromLoadBalancers: onNode(
    0.2,
    ({ cluster, name, say }) => {
      say('kubectl label node % --overwrite, to take it out of its load balancers');
      cluster.api.objects.patch('nodes', name, { metadata: { labels: { [EXCLUDED]: 'true' } } });
    },
    (kubelet) => hasNode(kubelet) * (1 + 10 * isCordoned(kubelet)),
  ),

  /** Someone who is short of room takes a drained Node back for a moment. */
  borrowNode: onNode(
    1,
    async (turn) => {
      const { cluster, random } = turn;
      setCordon(turn, false);
      const workload = cluster.workloads.replicaSets.get('web');
      workload?.scale(workload.replicas + 2);
      await kernel.sleep(random.spread(200, 5 * SECOND));
      setCordon(turn, true);
    },
    (kubelet) => isCordoned(kubelet) * (isInMaintenance(kubelet) ? 10 : 1),
  ),

  /** Its pods run on. Mostly, its kubelet is restarted soon, which registers it again. */
  deleteNode: onNode(
    1,
    async (turn) => {
      const { cluster, random, name, say } = turn;
      say('kubectl delete node %');
      cluster.api.objects.delete('nodes', name);
      if (random.chance(0.25)) return;
      await kernel.sleep(random.spread(200, 20 * SECOND));
      restart(turn, random.spread(10, SECOND));
    },
    // Such a Node comes back without Tenure's label.
    (kubelet) => hasNode(kubelet) * (kubelet.host.tags && !kubelet.options.labels[UID_LABEL] ? 6 : 1),
  ),

  /** A machine that was abandoned has left them, and they block the next machine of their name. */
  deleteDeadNodes: onCluster(0.5, ({ world, cluster, say }) => {
    const { objects, isServing } = cluster.api;
    for (const node of isServing ? objects.list('nodes').filter(isUnreachable) : []) {
      const { name } = node.metadata;
      const isKnown =
        cluster.kubeletsNamed(name).length > 0 || world.records.machines.has(machineUidOf(node));
      if (isKnown || isServerNode(node)) continue;
      say(`kubectl delete node ${name}, whose host is gone from %`);
      objects.delete('nodes', name);
    }
  }),

  relabelNode: onNode(
    0.4,
    ({ cluster, kubelet, random, name, say }) => {
      const { labels = {}, annotations = {} } = kubelet.node!.metadata;
      const field = random.pick(['labels', 'annotations'] as const)!;
      const keys = Object.keys(field === 'labels' ? labels : annotations);
      // A control-plane Node without its role would be a worker to every program.
      const key = random.pick(keys.filter((each) => !/^(node-role|etcd)\./.test(each)));
      const change =
        key && random.chance(0.6) ? { [key]: null } : { 'example.com/rack': `r${random.between(1, 9)}` };
      say(`kubectl changes the ${field} of %: ${JSON.stringify(change)}`);
      cluster.api.objects.patch('nodes', name, { metadata: { [field]: change } });
    },
    hasNode,
  ),

  taintNode: onNode(
    0.3,
    (turn) => {
      const { cluster, random, name, say } = turn;
      const taint = { key: 'example.com/repair', effect: random.pick(['NoSchedule', 'NoExecute'])! };
      say(`kubectl taint % ${taint.key}:${taint.effect}`);
      retaint(cluster.api.objects, name, [taint]);
      forAWhile(turn, () => retaint(cluster.api.objects, name, [], (each) => isSameTaint(each, taint)));
    },
    hasNode,
  ),

  liftTaint: onNode(
    0.6,
    ({ cluster, kubelet, random, name, say }) => {
      const taint = random.pick(liftableTaints(kubelet))!;
      say(`kubectl taint % ${taint.key}:${taint.effect}-`);
      retaint(cluster.api.objects, name, [], (each) => isSameTaint(each, taint));
      cluster.workloads.grow();
    },
    (kubelet) => hasNode(kubelet) * liftableTaints(kubelet).length,
  ),

  /** As with `kubectl debug`, it is bound by name, and so also lands on a cordoned Node. */
  runUnmanagedPod: onNode(
    0.7,
    ({ world, cluster, random, name, say }) => {
      say('kubectl runs a pod without a controller on %');
      world.lasting(20 * SECOND + outageMs(random), cluster.workloads.runUnmanaged(name));
    },
    hasNode,
  ),

  /** A finalizer keeps a Node, or a pod that has ended, from going away. */
  addFinalizer: onNode(
    0.3,
    ({ world, cluster, kubelet, random, name, say }) => {
      const pod = random.chance(0.7)
        ? random.pick(kubelet.pods.filter(({ hasToLeave }) => hasToLeave))
        : undefined;
      const [resource, key] = pod ? ['pods', pod.key] : ['nodes', name];
      const set = (finalizers: string[] | null) =>
        cluster.api.objects.patch(resource, key, { metadata: { finalizers } });
      say(`a finalizer holds the ${pod ? `${pod} on` : 'Node'} %`);
      set(['example.com/hold']);
      world.lasting(outageMs(random), () => cluster.after(0, () => set(null)));
    },
    hasNode,
  ),
};
