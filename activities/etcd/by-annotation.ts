import type { EtcdMember } from '../../model/quorum';
import { UID_LABEL } from '../../model/roles';
import { type ClusterAccess, nodePath } from '../kubernetes/cluster-access';
import { conditionOf, isReady, type Node } from '../kubernetes/objects';
import type { Membership } from './membership';

/** RKE2 and k3s manage etcd themselves, and take orders as annotations on a member's Node. */
export class MembershipByAnnotation implements Membership {
  private readonly prefix: string;

  constructor(
    private readonly access: ClusterAccess,
    distribution: string,
  ) {
    this.prefix = `etcd.${distribution}.cattle.io`;
  }

  async members(): Promise<EtcdMember[]> {
    const query = { labelSelector: 'node-role.kubernetes.io/etcd' };
    const { items } = await (await this.access.api()).list<Node>('/api/v1/nodes', { query });
    return items.flatMap((node) => {
      const { uid, name, labels = {}, annotations = {} } = node.metadata;
      // A removal takes this annotation away, and sets `removed-node-name`.
      if (!annotations[`${this.prefix}/node-name`] || annotations[`${this.prefix}/removed-node-name`]) {
        return [];
      }
      const voter = conditionOf(node, 'EtcdIsVoter');
      return {
        id: uid,
        name,
        learner: voter?.reason === 'MemberIsLearner',
        healthy: isReady(node) && voter?.status !== 'False',
        leaving: annotations[`${this.prefix}/remove`]?.toLowerCase() === 'true',
        machine: labels[UID_LABEL] ?? '',
        hosts: [],
      };
    });
  }

  async remove({ id, name, leaving }: EtcdMember): Promise<void> {
    if (leaving) return;
    const node = { metadata: { uid: id } } as Node;
    await (
      await this.access.api()
    ).patch(node, nodePath(name), { metadata: { annotations: { [`${this.prefix}/remove`]: 'true' } } });
  }
}
