// A quarantined host has been removed from etcd and fenced. But an RKE2 or k3s server that starts and finds its member
// removed joins again, and the fence keeps only its kubelet out. To clean such a host could cost the quorum.
import { joinCa } from '../../kubernetes/join/address';
import { hasServerCa, SERVER_CA_FILES } from '../../kubernetes/rancher/server-ca';
import type { MachineRef } from '../../model/machine/ref';
import { runsEtcd } from '../../model/machine/roles';
import { blockedBy, type WaitReason } from '../../model/machine/wait';
import type { DiscoveredInstance, Instance } from '../../providers/interface';
import type { Dependencies } from '../dependencies';
import { apartFromSuccessor } from '../nodes/removal';
import { sleep } from '../runtime/sleep';
import type { EtcdClusters } from './cluster';

type Needs = Pick<Dependencies, 'clusters' | 'log' | 'providers' | 'store'> & { etcds: EtcdClusters };

type Host = Pick<DiscoveredInstance, 'addresses' | 'systemUuid' | 'unmarked' | 'unreachable'>;

/** The supervisor is often away for a moment after a server has gone, but a firewall can block it for good. */
const SUPERVISOR = { pauseMs: 10_000, tries: 12 };

export const HOST_IS_SILENT = blockedBy('It is cleaned when it answers.');

/** No option of a delete helps with this, because the provider cannot clean the host either. */
export class HostNotConfigured extends Error {}

/** A server of the control plane before a restore has the data of another etcd, and so joins none. */
export function mayRejoin({ cluster, roles, deletion }: MachineRef): boolean {
  if (!cluster || cluster.spec.distribution === 'kubeadm' || deletion?.forRestore) return false;
  return roles ? runsEtcd(cluster.spec, roles) : Boolean(cluster.spec.etcd ?? cluster.spec.serverToken);
}

/** A later machine can have the same name, so the member is not known by what the record says of the first join. */
const withoutFirstJoin = (ref: MachineRef): MachineRef => ({ ...ref, etcd: undefined });

/** What the host says of itself. With a provider that cannot ask it, that is only what the provider's list says. */
export async function lookAtHost(
  { providers }: Needs,
  { provider }: MachineRef,
  { id, addresses }: Pick<Instance, 'id' | 'addresses'>,
): Promise<Host> {
  const [host] = (await providers.get(provider).driver.discover?.(id)) ?? [{ addresses }];
  if (host) return host;
  throw new HostNotConfigured(
    `The provider ${provider} no longer has the host ${id}. Put it back until it is cleaned.`,
  );
}

/**
 * For a host whose machine is forgotten: returns those of the clusters whose etcd it would join, which are none if its
 * own is not among them or its provider cannot ask it. Returns undefined if the host shows that it is no server.
 */
export async function clustersOfServer(
  { clusters, providers }: Needs,
  provider: string,
  instance: Instance,
  candidates: MachineRef[],
): Promise<MachineRef[] | undefined> {
  const files = await providers.get(provider).driver.readFiles?.(instance, SERVER_CA_FILES);
  if (!files) return [];
  if (files.every((file) => file === '')) return undefined;
  const caOf = async ({ cluster }: MachineRef): Promise<string> =>
    joinCa(cluster!.spec, (await clusters.get(cluster!.spec).api()).kubeconfig, clusters.secrets);
  const own: MachineRef[] = [];
  for (const ref of candidates.filter(({ cluster }) => cluster!.spec.distribution !== 'kubeadm')) {
    // A Cluster whose authority cannot be read is not known to be the host's, and must not hide the one that is.
    const ca = await caOf(ref).catch(() => '');
    if (files.some((file) => hasServerCa(file, ca))) own.push(ref);
  }
  return own;
}

/** Removes the member that the host has added, and keeps it from adding one that the quorum would need. */
export async function keepOutOfEtcd(
  needs: Needs,
  recorded: MachineRef,
  { addresses, systemUuid = recorded.systemUuid, unreachable }: Host,
): Promise<WaitReason | undefined> {
  const { clusters, etcds } = needs;
  const ref = await apartFromSuccessor(needs, { ...withoutFirstJoin(recorded), addresses, systemUuid });
  const { own } = await clusters.of(ref).nodesOf(ref);
  const [etcd, host] = [etcds.of(ref), { ...ref, nodeNames: own.map(({ metadata }) => metadata.name) }];
  // This comes first also for a host that has gone silent again, because it is what releases the etcd lock.
  const polled = await etcd.remove(host, 0, false);
  if (polled.kind !== 'done') return polled;
  // A block would keep every other server out as well, for as long as this host stays away.
  if (unreachable) return HOST_IS_SILENT;
  await etcd.assertNoVitalMemberIsHidden(
    host,
    'Repair that, or see to it that the host has no etcd member before you abandon it.',
  );
  await etcd.blockJoin(host, 'see to it that the host has no etcd member before you abandon it');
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
export async function removeLateMember(
  needs: Needs,
  recorded: MachineRef,
  hostId: string,
): Promise<WaitReason | undefined> {
  const { etcds, log, providers, store } = needs;
  const etcd = etcds.of(recorded);
  for (let tries = 1; ; tries++, await sleep(SUPERVISOR.pauseMs, store.clock)) {
    const [host] = (await providers.get(recorded.provider).driver.discover?.(hostId)) ?? [];
    // The member has no Node, so it is known by its address, which the host's next machine has too.
    const next = host?.owner?.isOurs && (await store.machines.readByUid(host.owner.uid, recorded.name));
    if (next && next.footprint.etcd) return etcd.lock.release().then(() => undefined);
    const addresses = host?.addresses ?? recorded.addresses;
    const ref = await apartFromSuccessor(needs, { ...withoutFirstJoin(recorded), addresses });
    etcd.membership.retryAtOnce?.();
    const polled = await etcd.remove(ref, 0, false);
    if (polled.kind !== 'done') return polled;
    const { incompleteBecause } = etcd.membership;
    if (!incompleteBecause) return undefined;
    if (tries === SUPERVISOR.tries) {
      log(`An etcd member of host ${hostId} may remain in cluster ${ref.clusterName}`, {
        cause: incompleteBecause,
      });
      return undefined;
    }
  }
}
