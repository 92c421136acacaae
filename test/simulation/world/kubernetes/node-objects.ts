// Small changes to Nodes and pods that kubelets, controllers and people all make.
import { keyOf, type Node, type Pod, type Taint } from '../../../../kubernetes/objects';
import { kernel } from '../../kernel';
import { timestamp } from './api/resources';
import type { ObjectStore } from './api/store';

export const NOT_READY = 'node.kubernetes.io/not-ready';
export const UNREACHABLE = 'node.kubernetes.io/unreachable';
export const UNSCHEDULABLE = 'node.kubernetes.io/unschedulable';
export const EXCLUDED = 'node.kubernetes.io/exclude-from-external-load-balancers';
export const UNINITIALIZED = 'node.cloudprovider.kubernetes.io/uninitialized';

export const taintsOn = (node: Node | undefined) => node?.spec?.taints ?? [];

export const isSameTaint = (one: Taint, other: Taint) => one.key === other.key && one.effect === other.effect;

/** Takes off the taints that `isLifted` chooses, and adds those that the Node then lacks. */
export function retaint(
  objects: ObjectStore,
  name: string,
  added: Taint[],
  isLifted: (taint: Taint) => unknown = () => false,
) {
  const before = taintsOn(objects.get('nodes', name));
  const kept = before.filter((taint) => !isLifted(taint) || added.some((each) => isSameTaint(each, taint)));
  const lacking = added.filter((taint) => !kept.some((each) => isSameTaint(each, taint)));
  if (kept.length === before.length && lacking.length === 0) return;
  const taints = [...kept, ...lacking];
  objects.patch('nodes', name, { spec: { taints: taints.length > 0 ? taints : null } });
}

/** For how many seconds the pod may stay under the taint. It is undefined if the pod does not tolerate it. */
export function toleranceOf({ spec }: Pick<Pod, 'spec'>, taint: Taint) {
  const toleration = spec.tolerations?.find(
    ({ key, operator, value = '', effect }) =>
      (!effect || effect === taint.effect) &&
      (!key || key === taint.key) &&
      (operator === 'Exists' || value === (taint.value ?? '')),
  );
  return toleration && (toleration.tolerationSeconds ?? Infinity);
}

export function reportPod(objects: ObjectStore, pod: Pod, isReady: boolean, phase = 'Running') {
  const ready = {
    type: 'Ready',
    status: isReady ? 'True' : 'False',
    lastTransitionTime: timestamp(kernel.now),
  };
  objects.patch('pods', keyOf(pod), { status: { phase, conditions: [ready] } });
}

export function ownerReferenceTo({
  apiVersion,
  kind,
  metadata,
}: Pick<Node, 'metadata'> & Record<string, unknown>) {
  return { apiVersion, kind, name: metadata.name, uid: metadata.uid, controller: true };
}
