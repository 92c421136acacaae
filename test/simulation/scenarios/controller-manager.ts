// The controllers that a scenario's cluster needs. They know only the objects, since its kubelets are stand-ins that speak HTTP.
import { conditionOf, keyOf, type Node } from '../../../kubernetes/objects';
import { kernel, NO_FRAME } from '../kernel';
import type { Timer } from '../kernel/timers';
import { fromPem } from '../substitutes/x509';
import { merged } from '../world/kubernetes/api/patches';
import { isPodReady, timestamp } from '../world/kubernetes/api/resources';
import type { ObjectStore } from '../world/kubernetes/api/store';
import type { Authority } from './substitutes/pki';

const soon = (run: () => void) => kernel.after(kernel.random.between(10, 200), run, NO_FRAME);

export function signRequests(objects: ObjectStore, ca: Authority) {
  const name = 'certificatesigningrequests';
  objects.on(name, ({ type, object }) => {
    if (type !== 'ADDED') return;
    const certificate = btoa(ca.sign(fromPem(atob(object.spec.request))!));
    soon(() => objects.patch(name, keyOf(object), { status: { certificate } }));
  });
}

const TAINTS: Record<string, string | undefined> = {
  False: 'node.kubernetes.io/not-ready',
  Unknown: 'node.kubernetes.io/unreachable',
};
const CORDONED = 'node.kubernetes.io/unschedulable';

/** The node lifecycle controller: a Node that has been silent is Unknown, and its conditions decide its taints. */
export function watchHeartbeats(objects: ObjectStore, gracePeriodMs: number) {
  const deadlines = new Map<string, Timer>();
  const readiness = (node?: Node) => node && conditionOf(node, 'Ready');

  const giveUp = (name: string) => {
    const unknown = {
      type: 'Ready',
      status: 'Unknown',
      reason: 'NodeStatusUnknown',
      message: 'Kubelet stopped posting node status.',
      lastTransitionTime: timestamp(kernel.now),
    };
    objects.update(
      'nodes',
      merged(objects.require('nodes', name), { status: { conditions: [unknown] } }, true),
    );
  };

  const taint = (name: string) => {
    const node = objects.get('nodes', name);
    if (!node) return;
    const status = readiness(node)?.status ?? '';
    const { taints = [], unschedulable } = node.spec ?? {};
    const isOwn = ({ key }: { key: string }) => key === CORDONED || Object.values(TAINTS).includes(key);
    const wanted = [TAINTS[status], unschedulable && CORDONED].flatMap((key) =>
      key ? [{ key, effect: 'NoSchedule' }] : [],
    );
    if (JSON.stringify(taints.filter(isOwn)) !== JSON.stringify(wanted)) {
      const all = [...taints.filter((each) => !isOwn(each)), ...wanted];
      objects.patch('nodes', name, { spec: { taints: all.length > 0 ? all : null } });
    }
  };

  objects.on('nodes', ({ type, object, before }) => {
    const { name } = object.metadata;
    const [now, earlier] = [readiness(object), readiness(before)];
    if (type !== 'MODIFIED' || now?.lastHeartbeatTime !== earlier?.lastHeartbeatTime) {
      deadlines.get(name)?.close();
    } else if (now?.status === earlier?.status) return void soon(() => taint(name));
    if (type === 'DELETED') return;
    if (now?.status !== 'Unknown') {
      deadlines.set(
        name,
        kernel.after(gracePeriodMs, () => giveUp(name), NO_FRAME),
      );
    }
    soon(() => taint(name));
    if (earlier?.status !== 'True' || now?.status === 'True') return;
    for (const pod of objects.podsOn(name).filter(isPodReady)) {
      objects.update(
        'pods',
        merged(pod, { status: { conditions: [{ type: 'Ready', status: 'False' }] } }, true),
      );
    }
  });
}
