// A restore takes Tenure's records back, but no Node. So a rolling reboot keeps on each Node what shows that it is done.
import type { KubeApi } from './api';
import { nodePath } from './cluster-client';
import type { Node } from './objects';

/** It has the time at which a rolling reboot was asked for, and the boot ID that the Node had when its turn came. */
export const REBOOT_NOTE = 'tenure/reboot';

export const bootIdOf = (node: Node | undefined): string => node?.status?.nodeInfo?.bootID ?? '';

/** Returns a boot ID that the Node is known to have had after this time. */
function bootIdAfter({ metadata }: Node, since: number): string | undefined {
  const [time = '', bootId] = metadata.annotations?.[REBOOT_NOTE]?.split(' ') ?? [];
  return Date.parse(time) >= since ? bootId : undefined;
}

export function hasBootedSince(node: Node, since: number): boolean {
  const [noted, current] = [bootIdAfter(node, since), bootIdOf(node)];
  return Boolean(noted && current && noted !== current);
}

export async function noteBootId(api: KubeApi, node: Node, since: number): Promise<void> {
  if (bootIdAfter(node, since) || !bootIdOf(node)) return;
  const annotations = { [REBOOT_NOTE]: `${new Date(since).toISOString()} ${bootIdOf(node)}` };
  await api.patch(node, nodePath(node.metadata.name), { metadata: { annotations } });
}
