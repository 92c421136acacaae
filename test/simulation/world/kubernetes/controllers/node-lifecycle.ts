// Follows pkg/controller/nodelifecycle of Kubernetes. No lease is renewed: a timer starts when a kubelet falls silent.
import {
  conditionOf,
  isReady,
  isUnreachable,
  type Node,
  type Taint,
} from '../../../../../kubernetes/objects';
import { kernel } from '../../../kernel';
import { isPodReady, timestamp } from '../api/resources';
import type { Cluster } from '../cluster';
import { NOT_READY, reportPod, retaint, taintsOn, UNREACHABLE, UNSCHEDULABLE } from '../node-objects';

const OWN_TAINTS = [NOT_READY, UNREACHABLE, UNSCHEDULABLE];

export function monitorNodes(cluster: Cluster) {
  const { objects } = cluster.api;
  /** By the name of a Node, the latest silence that is being timed. */
  const silences = new Map<string, object>();
  const isHeard = (name: string) => cluster.kubeletsNamed(name).some((kubelet) => kubelet.isHeard);

  const markUnknown = (node: Node) => {
    const { name } = node.metadata;
    const unknown = {
      status: 'Unknown',
      message: 'Kubelet stopped posting node status.',
      lastTransitionTime: timestamp(kernel.now),
    };
    const conditions = ['Ready', 'MemoryPressure', 'DiskPressure'].map((type) => ({ type, ...unknown }));
    cluster.world.tell(`Node ${name} is Unknown`, name);
    objects.patch('nodes', name, { status: { conditions } });
  };

  const timeSilence = (name: string) => {
    const silence = {};
    silences.set(name, silence);
    cluster.after(cluster.gracePeriodMs, () => {
      if (silences.get(name) !== silence) return;
      silences.delete(name);
      const node = objects.get('nodes', name);
      if (node && !isHeard(name) && !isUnreachable(node)) markUnknown(node);
    });
  };

  /** When most of a small cluster's Nodes are unhealthy, the controller suspects itself, and evicts nothing. */
  const isDisrupted = () => {
    const nodes = objects.list('nodes');
    const unhealthy = nodes.filter((node) => !isReady(node)).length;
    return unhealthy === nodes.length || (unhealthy > 2 && unhealthy >= 0.55 * nodes.length);
  };

  const taint = (name: string) => {
    const node = objects.get('nodes', name);
    if (!node) return;
    const wanted: Taint[] = node.spec?.unschedulable ? [{ key: UNSCHEDULABLE, effect: 'NoSchedule' }] : [];
    if (!isReady(node)) {
      const key = isUnreachable(node) ? UNREACHABLE : NOT_READY;
      wanted.push({ key, effect: 'NoSchedule' });
      if (!isDisrupted()) wanted.push({ key, effect: 'NoExecute' });
    }
    retaint(objects, name, wanted, ({ key }) => OWN_TAINTS.includes(key));
    if (isUnreachable(node) || cluster.kubeletsNamed(name).every(({ notReady }) => notReady)) {
      for (const pod of objects.podsOn(name).filter(isPodReady)) reportPod(objects, pod, false);
    }
  };

  const stateOf = (node: Node) => `${conditionOf(node, 'Ready')?.status} ${node.spec?.unschedulable}`;
  const ownTaintsOn = (node: Node) => taintsOn(node).filter(({ key }) => OWN_TAINTS.includes(key)).length;

  // The grace period runs from the last heartbeat, so a kubelet that stops while it is cut off does not start it again.
  cluster.on('silenced', (name, isNewSilence) => {
    if (objects.get('nodes', name) && (isNewSilence || !silences.has(name))) timeSilence(name);
  });
  objects.on('nodes', ({ type, object, before }) => {
    const { name } = object.metadata;
    if (type === 'DELETED') return;
    if (type === 'ADDED' && !isHeard(name)) timeSilence(name);
    const isRetainted = before && cluster.api.serving && ownTaintsOn(before) !== ownTaintsOn(object);
    if (before && stateOf(before) === stateOf(object) && !isRetainted) return;
    cluster.after(kernel.random.between(1, 100), () => taint(name));
  });
}
