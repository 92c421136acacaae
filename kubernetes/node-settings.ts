// Keeps a Node's labels and taints as its machine's spec has them, and leaves those of others alone.
import type { Role } from '../model/machine/roles';
import type { NodeSettings } from '../model/machine/settings';
import { canonicalJson } from '../model/manifests/difference';
import type { KubeApi } from './api';
import { nodePath } from './cluster-client';
import { machineUidOf, marksOf } from './identity';
import { patchCurrent } from './node-patch';
import type { Node, Taint } from './objects';

/** This annotation holds the labels and taints that Tenure has set last, so that it knows which ones to remove. */
export const APPLIED = 'tenure/applied';

const textOf = ({ labels = {}, taints = [] }: NodeSettings = {}): string => canonicalJson({ labels, taints });

export const hasSettings = (node: Node, wanted: NodeSettings | undefined): boolean =>
  node.metadata.annotations?.[APPLIED] === textOf(wanted);

export function appliedTo({ metadata }: Node): NodeSettings | undefined {
  try {
    return JSON.parse(metadata.annotations![APPLIED]!) as NodeSettings;
  } catch {
    // The Node has no such annotation yet, or someone has damaged it.
    return undefined;
  }
}

export interface NodeUpdate {
  wanted: NodeSettings | undefined;
  /** What the Node was created with. */
  initial?: NodeSettings;
  roles?: Role[];
  /** More labels and annotations to set in the same request. */
  marks?: Pick<Node['metadata'], 'labels' | 'annotations'>;
  spec?: Omit<Node['spec'], 'taints'>;
}

type OwnTaint = NonNullable<NodeSettings['taints']>[number];

/** A Node has at most one taint with a key and an effect. */
const inSamePlace = (one: Taint, other: Taint): boolean =>
  one.key === other.key && one.effect === other.effect;

export const evictingTaints = (settings: NodeSettings | undefined): OwnTaint[] =>
  settings?.taints?.filter(({ effect }) => effect === 'NoExecute') ?? [];

/** The taints that an update adds, or gives another value. One that Tenure has set before, and someone has lifted, stays off. */
export function addedTaints(node: Node, { wanted, initial }: NodeUpdate): OwnTaint[] {
  const before = (appliedTo(node) ?? initial)?.taints ?? [];
  return (wanted?.taints ?? []).filter(
    (taint) => !before.some((old) => inSamePlace(old, taint) && old.value === taint.value),
  );
}

/**
 * Changes what differs from the settings that Tenure has applied last, and nothing else. It fails with 409 if the Node has
 * changed since it was read, because it may have other taints or another machine by then.
 */
export function applySettings(api: KubeApi, node: Node, update: NodeUpdate): Promise<Node> {
  const { wanted, initial, roles = [], marks, spec } = update;
  const before = appliedTo(node) ?? initial;
  const isRemovable = (key: string): boolean =>
    !roles.some((role) => key === `node-role.kubernetes.io/${role}`);
  const labels = Object.keys({ ...before?.labels, ...wanted?.labels })
    .map((key) => [key, wanted?.labels?.[key] ?? null] as const)
    .filter(([key, value]) => value !== before?.labels?.[key] && (value !== null || isRemovable(key)));
  // A taint that has become a startup taint is for its agent to lift.
  const kept = [...(wanted?.taints ?? []), ...(wanted?.startupTaints ?? [])];
  const added = addedTaints(node, update);
  const dropped = (before?.taints ?? []).filter(
    (taint) => isRemovable(taint.key) && !kept.some((other) => inSamePlace(taint, other)),
  );
  const changed = [...added, ...dropped];
  const others = (node.spec?.taints ?? []).filter((taint) => !changed.some((own) => inSamePlace(own, taint)));
  return api.patch(node, nodePath(node.metadata.name), {
    metadata: {
      resourceVersion: node.metadata.resourceVersion,
      labels: { ...Object.fromEntries(labels), ...marks?.labels },
      annotations: { [APPLIED]: textOf(wanted), ...marks?.annotations },
    },
    spec: { ...spec, taints: changed.length > 0 ? [...others, ...added] : undefined },
  });
}

/** Marks a Node that has registered again as its machine's, so that it is still known once its instance is gone. */
export async function reclaim(api: KubeApi, node: Node, uid: string): Promise<Node> {
  if (machineUidOf(node) === uid) return node;
  return api.patch(node, nodePath(node.metadata.name), { metadata: marksOf(uid) });
}

const OUTDATED = { key: 'tenure/outdated', effect: 'PreferNoSchedule' };

/** Adds or removes the taint that keeps evicted pods off a Node that goes next. The list of taints is replaced whole. */
export async function setOutdated(api: KubeApi, node: Node, isOutdated: boolean): Promise<void> {
  await patchCurrent(api, node, ({ spec: { taints = [] } = {} }) => {
    const others = taints.filter(({ key }) => key !== OUTDATED.key);
    if (others.length < taints.length === isOutdated) return undefined;
    return { spec: { taints: isOutdated ? [...others, OUTDATED] : others } };
  });
}
