// A quarantined host has been removed from etcd and fenced. But an RKE2 or k3s server that starts and finds its member
// removed joins again, and the fence keeps only its kubelet out. To clean such a host could cost the quorum.
import type { MachineRef } from '../../model/machine/ref';
import { runsEtcd } from '../../model/machine/roles';
import { blockedBy, type WaitReason } from '../../model/machine/wait';
import type { DiscoveredInstance } from '../../providers/interface';
import type { Dependencies } from '../dependencies';
import type { EtcdClusters } from './cluster';

type Needs = Pick<Dependencies, 'clusters'> & { etcds: EtcdClusters };

export const HOST_IS_SILENT = blockedBy('It is cleaned when it answers.');

/** A server of the control plane before a restore has the data of another etcd, and so joins none. */
export function mayRejoin({ cluster, roles, deletion }: MachineRef): boolean {
  if (!cluster || cluster.spec.distribution === 'kubeadm' || deletion?.forRestore) return false;
  return roles ? runsEtcd(cluster.spec, roles) : Boolean(cluster.spec.etcd ?? cluster.spec.serverToken);
}

/** A later machine can have the same name, so the member is not known by what the record says of the first join. */
const withoutFirstJoin = (ref: MachineRef): MachineRef => ({ ...ref, etcd: undefined });

/** Removes the member that the host has added, and keeps it from adding one that the quorum would need. */
export async function keepOutOfEtcd(
  { clusters, etcds }: Needs,
  recorded: MachineRef,
  { addresses, systemUuid, unreachable }: DiscoveredInstance,
): Promise<WaitReason | undefined> {
  const ref = { ...withoutFirstJoin(recorded), addresses, systemUuid: systemUuid ?? recorded.systemUuid };
  const { own } = await clusters.of(ref).nodesOf(ref);
  const [etcd, host] = [etcds.of(ref), { ...ref, nodeNames: own.map(({ metadata }) => metadata.name) }];
  // This comes first also for a host that has gone silent again, because it is what releases the etcd lock.
  const polled = await etcd.remove(host, 0, false);
  if (polled.kind !== 'done') return polled;
  // A block would keep every other server out as well, for as long as this host stays away.
  if (unreachable) return HOST_IS_SILENT;
  await etcd.assertNoVitalMemberIsHidden(host);
  await etcd.blockJoin(host);
  return undefined;
}

/** A failure is no reason to wait, because RKE2 and k3s end a block by themselves. */
export async function letOthersJoin({ etcds }: Needs, ref: MachineRef): Promise<void> {
  const { memberList, membership } = etcds.of(ref);
  await memberList
    .next(0)
    .then(() => membership.unblockJoins?.(ref.uid))
    .catch(() => {});
}

/** Beside several voters nothing is blocked, so the host may have added a member while it was cleaned. */
export async function removeLateMember({ etcds }: Needs, ref: MachineRef): Promise<WaitReason | undefined> {
  const polled = await etcds.of(ref).remove(withoutFirstJoin(ref), 0, false);
  return polled.kind === 'done' ? undefined : polled;
}
