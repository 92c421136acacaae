import { SharedPoll } from '../../io/shared-poll';
import { ignoringStatus } from '../../kubernetes/api';
import type { ClusterClient } from '../../kubernetes/cluster-client';
import type { Lease } from '../../kubernetes/objects';
import type { MachineRef } from '../../model/machine/ref';
import type { Store } from '../../store';
import { callingWorkflow } from '../runtime/context';

const LEASES = '/apis/coordination.k8s.io/v1/namespaces/kube-system/leases';
const NAME = 'tenure-etcd';
const MACHINE = 'tenure/machine';

/**
 * The lock on a cluster's etcd membership, which one saga holds at a time. It is a Lease in that cluster. The Lease has
 * no expiry, and is valid for as long as the workflow that holds it is open, so a crash cannot leave it taken.
 */
export class EtcdLock {
  private readonly lease: SharedPoll<Lease | undefined>;

  constructor(
    private readonly client: ClusterClient,
    private readonly store: Store,
  ) {
    this.lease = new SharedPoll(
      async () => (await this.client.api()).find<Lease>(`${LEASES}/${NAME}`),
      store.clock,
    );
  }

  /** Takes the lock for the calling workflow. If another workflow holds it, returns a sentence that says so. */
  async acquire({ name }: MachineRef): Promise<string | undefined> {
    const api = await this.client.api();
    for (;;) {
      const lease = await this.lease.next(200);
      const holder = lease?.spec.holderIdentity;
      if (holder === callingWorkflow()) return undefined;
      if (holder && (await this.store.isOpen(holder))) {
        const work = holder.startsWith('maintenance/') ? 'rebooting or upgrading' : 'joining or leaving';
        return `Waiting for the etcd member ${lease.metadata.annotations?.[MACHINE]} to finish ${work}: members change one at a time.`;
      }
      if (lease) await api.delete(lease, `${LEASES}/${NAME}`);
      const body = {
        metadata: { name: NAME, annotations: { [MACHINE]: name } },
        spec: { holderIdentity: callingWorkflow() },
      };
      if (await ignoringStatus([409], api.call('POST', LEASES, { body }))) return undefined;
    }
  }

  /** Releases the lock, if the calling workflow holds it. */
  async release(): Promise<void> {
    const lease = await this.lease.next(200);
    if (lease?.spec.holderIdentity === callingWorkflow()) {
      await (await this.client.api()).delete(lease, `${LEASES}/${NAME}`);
    }
  }
}
