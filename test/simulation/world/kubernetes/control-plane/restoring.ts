// A cluster's snapshots, and what a host does that starts from one.
import type { KubeObject } from '../../../../../kubernetes/objects';
import { firstMemberAt } from '../../../../../kubernetes/restore/first-member';
import { SECOND } from '../../../kernel';
import type { ControlPlane } from './control-plane';
import { mirrorStaticPods } from './founding';
import { type ServerJoin, stepMs } from './joining';

/** Only the objects that Tenure looks after go back. The workloads stay as they are. */
const TAKEN_BACK = ['nodes', 'secrets', 'configmaps', 'leases'];

export interface Past {
  plane: ControlPlane;
  objects: Map<string, KubeObject[]>;
}

/** Returns the content of the snapshot, which names its place in `world.controlPlanes.pasts`. */
export function takeSnapshot(plane: ControlPlane) {
  const { name, api } = plane.cluster;
  const objects = new Map(TAKEN_BACK.map((resource) => [resource, api.objects.list(resource)]));
  const past = plane.world.controlPlanes.pasts.push({ plane, objects }) - 1;
  return { cluster: name, revision: api.objects.version, past };
}

export function startFromSnapshot(first: ServerJoin, content: string) {
  const { join, server } = first;
  const { world } = join;
  const { past, revision } = JSON.parse(content);
  const { plane, objects } = world.controlPlanes.pasts[past]!;
  const { cluster } = plane;
  if (!first.hasKeysOf(plane)) return join.fail('error: the keys are not those of the snapshot');
  world.emit('clusterRestoring', plane, server, revision);

  plane.beginAgain();
  for (const [resource, list] of objects) cluster.api.objects.replaceAll(resource, list);
  cluster.api.objects.version = Math.max(revision, cluster.api.objects.version);
  cluster.api.objects.compact();
  // The reset of RKE2 and k3s removes the password of the host's own name.
  cluster.api.objects.delete('secrets', `kube-system/${cluster.passwordName(server.nodeName)}`);
  server.hasRestored = true;
  plane.addVoter(server);
  if (cluster.distribution === 'kubeadm') {
    Object.assign(server.member!, { id: String(firstMemberAt(revision).id), lacksPeerAddress: true });
  }
  plane.tell(server.member!, 'starts from a snapshot');
  if (first.flaw === 'memberNeverStarts') return undefined;
  return join.after(stepMs(), () => {
    first.finish();
    // Every kubelet finds its watches expired, and reports again.
    for (const kubelet of cluster.kubelets.values()) kubelet.report();
    for (const node of cluster.api.objects.list('nodes')) cluster.emit('silenced', node.metadata.name, true);
    const namesake = cluster.api.objects.get('nodes', server.nodeName);
    if (namesake && cluster.distribution !== 'k3s') {
      cluster.after(5 * SECOND, () => mirrorStaticPods(plane, namesake));
    }
  });
}
