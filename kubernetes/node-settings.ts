// Keeps a Node's labels and taints as its machine's spec has them, and leaves those of others alone.
import { canonicalJson } from '../model/difference';
import type { Role } from '../model/roles';
import type { NodeSettings } from '../model/settings';
import { hasStatus, type KubeApi } from './api';
import { nodePath } from './cluster-client';
import type { Node } from './objects';

/** This annotation holds the labels and taints that Tenure has set last, so that it knows which ones to remove. */
export const APPLIED = 'tenure/applied';

const textOf = ({ labels = {}, taints = [] }: NodeSettings = {}): string => canonicalJson({ labels, taints });

export const hasSettings = (node: Node, wanted: NodeSettings | undefined): boolean =>
  node.metadata.annotations?.[APPLIED] === textOf(wanted);

function appliedTo({ metadata }: Node): NodeSettings | undefined {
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
}

/** Fails with 409 if the Node has changed since it was read, because it may have other taints or another machine by then. */
export async function applySettings(
  api: KubeApi,
  node: Node,
  { wanted, initial, roles = [], marks }: NodeUpdate,
): Promise<void> {
  const before = appliedTo(node) ?? initial;
  const isRemovable = (key: string): boolean =>
    !roles.some((role) => key === `node-role.kubernetes.io/${role}`);
  const removed = Object.keys(before?.labels ?? {})
    .filter(isRemovable)
    .map((key) => [key, null] as const);
  const own = [...(before?.taints ?? []).filter(({ key }) => isRemovable(key)), ...(wanted?.taints ?? [])];
  const others = (node.spec?.taints ?? []).filter(
    (taint) => !own.some(({ key, effect }) => key === taint.key && effect === taint.effect),
  );
  await api.patch(node, nodePath(node.metadata.name), {
    metadata: {
      resourceVersion: node.metadata.resourceVersion,
      labels: { ...Object.fromEntries(removed), ...wanted?.labels, ...marks?.labels },
      annotations: { [APPLIED]: textOf(wanted), ...marks?.annotations },
    },
    spec: own.length > 0 ? { taints: [...others, ...(wanted?.taints ?? [])] } : undefined,
  });
}

const OUTDATED = { key: 'tenure/outdated', effect: 'PreferNoSchedule' };

/**
 * Adds or removes the taint that keeps evicted pods off a Node that goes next. The list of taints is replaced whole, so
 * a Node that has changed since it was read is read again.
 */
export async function setOutdated(api: KubeApi, node: Node, isOutdated: boolean, tries = 3): Promise<void> {
  const { metadata, spec: { taints = [] } = {} } = node;
  const others = taints.filter(({ key }) => key !== OUTDATED.key);
  if (others.length < taints.length === isOutdated) return;
  try {
    await api.patch(node, nodePath(metadata.name), {
      metadata: { resourceVersion: metadata.resourceVersion },
      spec: { taints: isOutdated ? [...others, OUTDATED] : others },
    });
  } catch (error) {
    const current = hasStatus(error, 409) && tries > 1 && (await api.find<Node>(nodePath(metadata.name)));
    if (!current || current.metadata.uid !== metadata.uid) throw error;
    await setOutdated(api, current, isOutdated, tries - 1);
  }
}
