import { done, heldBy, type Sighting, type Vigil } from '../../model/sighting';
import type { Subject } from '../../model/subject';
import { someOf } from '../../model/text';
import { keepWatch } from '../vigil';
import type { KubeApi } from './api';
import { type Clusters, isNodeOf } from './cluster-access';
import { NOT_READY_PATIENCE_MS, podsOn } from './drain';
import { conditionOf, isReady, isUnreachable } from './objects';

export interface VolumeActivities {
  waitForVolumes(subject: Subject, vigil: Vigil): Promise<Sighting>;
}

export function volumeActivities(clusters: Clusters): VolumeActivities {
  return {
    waitForVolumes(subject, vigil) {
      const access = clusters.of(subject);
      let staying: Set<string> | undefined;
      return keepWatch(vigil, async () => {
        const [nodes, attachments] = await Promise.all([access.nodes.next(), access.attachments.next()]);
        const node = nodes.get(subject.name);
        if (!isNodeOf(node, subject)) return done(null);
        // Nothing detaches cleanly without a kubelet, or from a Node that has not been Ready for a while.
        const changedAt = Date.parse(
          conditionOf(node, 'Ready')?.lastTransitionTime ?? node.metadata.creationTimestamp,
        );
        if (isUnreachable(node) || (!isReady(node) && Date.now() > changedAt + NOT_READY_PATIENCE_MS)) {
          return done(null);
        }

        const attached = [
          ...[...attachments.values()]
            .filter(({ spec }) => spec.nodeName === subject.name)
            .map(({ spec, metadata }) => spec.source.persistentVolumeName ?? metadata.name),
          ...(node.status?.volumesAttached ?? []).map(({ name }) => name),
        ];
        if (attached.length > 0) staying ??= await volumesInUse(await access.api(), subject.name);
        const leaving = attached.filter((volume) => !staying!.has(volume));
        return leaving.length > 0
          ? heldBy(`Waiting for the volume ${someOf(leaving, 3)} to detach.`)
          : done(null);
      });
    },
  };
}

/**
 * The volumes of the pods that the drain has left running, which will never detach: each by its name, and by
 * the one that the Node's status has for it.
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
