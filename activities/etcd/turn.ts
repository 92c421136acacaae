import { activityInfo } from '@temporalio/activity';
import type { Subject } from '../../model/subject';
import type { Store } from '../../store';
import { SharedPoll } from '../../store/shared-poll';
import { tolerating } from '../kubernetes/api';
import type { ClusterAccess } from '../kubernetes/cluster-access';
import type { KubeObject } from '../kubernetes/objects';

const LEASES = '/apis/coordination.k8s.io/v1/namespaces/kube-system/leases';
const NAME = 'tenure-etcd';
const MACHINE = 'tenure/machine';

interface Lease extends KubeObject {
  spec: { holderIdentity: string };
}

/**
 * The right to change a cluster's etcd membership, which one saga has at a time. It is a Lease in that cluster
 * with no expiry: it is good for as long as the workflow that holds it is open, so no crash leaves it taken.
 */
export class EtcdTurn {
  private readonly lease = new SharedPoll(async () =>
    (await this.access.api()).find<Lease>(`${LEASES}/${NAME}`),
  );

  constructor(
    private readonly access: ClusterAccess,
    private readonly store: Store,
  ) {}

  /** Takes the turn for the current workflow, or returns what is in the way. */
  async take({ name }: Subject): Promise<string | undefined> {
    const api = await this.access.api();
    for (;;) {
      const lease = await this.lease.next(200);
      if (lease?.spec.holderIdentity === self()) return undefined;
      if (lease && (await this.store.isOpen(lease.spec.holderIdentity))) {
        return `Waiting for the etcd member ${lease.metadata.annotations?.[MACHINE]} to finish joining or leaving: members change one at a time.`;
      }
      if (lease) await api.delete(lease, `${LEASES}/${NAME}`);
      const body = {
        metadata: { name: NAME, annotations: { [MACHINE]: name } },
        spec: { holderIdentity: self() },
      };
      if (await tolerating([409], api.call('POST', LEASES, { body }))) return undefined;
    }
  }

  /** Gives the turn up, if the current workflow has it. */
  async release(): Promise<void> {
    const lease = await this.lease.next(200);
    if (lease?.spec.holderIdentity === self()) {
      await (await this.access.api()).delete(lease, `${LEASES}/${NAME}`);
    }
  }
}

function self(): string {
  return activityInfo().workflowExecution!.workflowId;
}
