import { hasStatus, type KubeApi } from './api';
import { nodePath } from './cluster-client';
import type { Node } from './objects';

/**
 * Makes a change that depends on what the Node has, so a Node that has changed since it was read is read again.
 * `changeFor` returns nothing if there is nothing to do. Returns the Node as it is afterwards.
 */
export async function patchCurrent(
  api: KubeApi,
  node: Node,
  changeFor: (current: Node) => { metadata?: object; spec?: object } | undefined,
  tries = 5,
): Promise<Node> {
  const { name, uid, resourceVersion } = node.metadata;
  const change = changeFor(node);
  if (!change) return node;
  try {
    return await api.patch(node, nodePath(name), {
      ...change,
      metadata: { ...change.metadata, resourceVersion },
    });
  } catch (error) {
    const current = hasStatus(error, 409) && tries > 1 && (await api.find<Node>(nodePath(name)));
    if (!current || current.metadata.uid !== uid) throw error;
    return patchCurrent(api, current, changeFor, tries - 1);
  }
}
