import type { MachineRef } from '../model/machine-ref';
import { someOf } from '../model/text';
import { blockedBy, done, type PollResult } from '../model/wait';
import type { KubeApi } from './api';
import type { ClusterClient } from './cluster-client';
import { NOT_READY_GRACE_MS, podsOn } from './drain';
import { isNodeOf } from './identity';
import { conditionOf, isReady, isUnreachable, type Node } from './objects';

/** Waits for a drained Node's volumes to detach. */
export class VolumeDetachment {
  private inUse?: Set<string>;

  constructor(
    private readonly client: ClusterClient,
    private readonly ref: MachineRef,
  ) {}

  async poll(): Promise<PollResult> {
    const { client, ref } = this;
    const [nodes, attachments] = await Promise.all([client.nodes.next(), client.attachments.next()]);
    const node = nodes.get(ref.name);
    if (!isNodeOf(node, ref) || cannotDetach(node)) return done(null);

    const attached = [
      ...[...attachments.values()]
        .filter(({ spec }) => spec.nodeName === ref.name)
        .map(({ spec, metadata }) => spec.source.persistentVolumeName ?? metadata.name),
      ...(node.status?.volumesAttached ?? []).map(({ name }) => name),
    ];
    if (attached.length > 0) this.inUse ??= await volumesInUse(await client.api(), ref.name);
    const detaching = attached.filter((volume) => !this.inUse!.has(volume));
    return detaching.length > 0
      ? blockedBy(`Waiting for the volume ${someOf(detaching, 3)} to detach.`)
      : done(null);
  }
}

/** A volume cannot detach cleanly from a Node that is unreachable, or that has not been Ready for a while. */
function cannotDetach(node: Node): boolean {
  const changedAt = Date.parse(
    conditionOf(node, 'Ready')?.lastTransitionTime ?? node.metadata.creationTimestamp,
  );
  return isUnreachable(node) || (!isReady(node) && Date.now() > changedAt + NOT_READY_GRACE_MS);
}

/**
 * Returns the volumes of the pods that the drain has left running, which will never detach. Each is listed under its
 * own name, and under the name that the Node's status uses.
 */
async function volumesInUse(api: KubeApi, node: string): Promise<Set<string>> {
  const names = new Set<string>();
  for (const { metadata, spec } of await podsOn(api, node)) {
    if (metadata.deletionTimestamp) continue;
    for (const volume of spec.volumes ?? []) {
      const claimName =
        volume.persistentVolumeClaim?.claimName ?? (volume.ephemeral && `${metadata.name}-${volume.name}`);
      if (!claimName) continue;
      const claim = await api.find<{ spec: { volumeName?: string } }>(
        `/api/v1/namespaces/${metadata.namespace}/persistentvolumeclaims/${claimName}`,
      );
      const volumeName = claim?.spec.volumeName;
      if (!volumeName) continue;
      const csi = (
        await api.find<{ spec: { csi?: { driver: string; volumeHandle: string } } }>(
          `/api/v1/persistentvolumes/${volumeName}`,
        )
      )?.spec.csi;
      names.add(volumeName);
      if (csi) names.add(`kubernetes.io/csi/${csi.driver}^${csi.volumeHandle}`);
    }
  }
  return names;
}
