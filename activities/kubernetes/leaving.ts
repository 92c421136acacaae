import { done, type Sighting, underWay, type Vigil } from '../../model/sighting';
import type { Subject } from '../../model/subject';
import { keepWatch } from '../vigil';
import {
  type ClusterAccess,
  type Clusters,
  isNodeOf,
  nodePath,
  passwordSecretName,
  SECRETS,
} from './cluster-access';
import { fence } from './fence';
import type { KubeObject, Node } from './objects';

export interface LeaveActivities {
  /** Returns why the cluster cannot take the fence, if it cannot. */
  fenceNode(subject: Subject): Promise<string | undefined>;
  deleteNode(subject: Subject, vigil: Vigil): Promise<Sighting>;
}

export function leaveActivities(clusters: Clusters): LeaveActivities {
  return {
    async fenceNode(subject) {
      const access = clusters.of(subject);
      const systemUuid = subject.systemUuid ?? (await access.nodeOf(subject))?.status?.nodeInfo?.systemUUID;
      return fence(await access.apiFor(subject), { ...subject, systemUuid });
    },

    deleteNode(subject, vigil) {
      const access = clusters.of(subject);
      let looks = 0;
      return keepWatch(vigil, async () => {
        // After the first look, the mirror says whether there is anything new to do.
        const mirrored = looks++ > 0 ? (await access.nodes.next(1_000)).get(subject.name) : undefined;
        const isLeaving = isNodeOf(mirrored, subject) && mirrored.metadata.deletionTimestamp;
        const node = isLeaving ? mirrored : await removeNode(access, subject);
        return isNodeOf(node, subject)
          ? underWay(
              `Waiting for the Node ${subject.name} to go; it has the finalizers ${node.metadata.finalizers?.join(', ')}.`,
            )
          : done(null);
      });
    },
  };
}

/** Deletes the machine's Node and what belongs to it. Returns the Node that has its name afterwards, if one has. */
export async function removeNode(access: ClusterAccess, subject: Subject): Promise<Node | undefined> {
  const [api, path] = [await access.apiFor(subject), nodePath(subject.name)];
  let node = await api.find<Node>(path);
  if (isNodeOf(node, subject)) {
    await api.delete(node, path);
    node = await api.find<Node>(path);
  }
  // With a newer Node of this name, the rest is that Node's.
  for (const belonging of node ? [] : belongingsOf(subject)) {
    const object = await api.find<KubeObject>(belonging);
    if (object) await api.delete(object, belonging);
  }
  return node;
}

/** What Kubernetes does not collect by itself, or not before the name's next holder needs it gone. */
function belongingsOf({ name, cluster }: Subject): string[] {
  const password = passwordSecretName(cluster!.spec, name);
  return [
    `/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/${name}`,
    ...(password ? [`${SECRETS}/${password}`] : []),
  ];
}
