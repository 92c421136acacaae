// What is still there when everything is to go, and the next step for each.
import type { Resource } from '../../../../model/kinds';
import { clusterHeadline } from '../../../../model/machine/attention';
import { TenureError } from '../../../../model/problem';
import type { World } from '../../world';
import type { Turn } from '../action';
import { hostOf } from './adoptions';
import { clearTheWay, helpDelete, helpOrphanDelete, unprotect, wordsOf } from './remedies';
import { adminOf, tolerating } from './tokens';

/** Something that is still there, with what Tenure says about it. */
interface Remainder {
  name: string;
  words: string;
  /** Takes the next step to get rid of it. */
  remove(hasWaited: boolean): Promise<unknown>;
}

/** Asks for the delete. If that is refused for a protection, it lifts each one, as the refusal says. */
async function deleteResource(turn: Turn, { kind, metadata: { name, uid } }: Resource) {
  const { world, say } = turn;
  say(`admin deletes ${kind.toLowerCase()} ${name}`, name);
  try {
    await adminOf(world).tenure.resources(kind).delete(name, { uid });
  } catch (error) {
    if (error instanceof TenureError && error.message.includes('spec.protected')) await unprotectAll(turn);
    throw error;
  }
}

async function unprotectAll(turn: Turn) {
  const { machines, pools, clusters } = turn.world.records;
  const kinds = { Cluster: clusters, Pool: pools, Machine: machines };
  for (const kind of ['Cluster', 'Pool', 'Machine'] as const) {
    for (const { metadata, spec, deletion } of [...kinds[kind].values()]) {
      const isProtected = spec.protected || ('template' in spec && spec.template.protected);
      if (isProtected && !deletion) {
        await tolerating(turn.world, unprotect(turn, kind, metadata.name), metadata.name);
      }
    }
  }
}

function hasNoMemberWithNode({ clusters, controlPlanes, kubelets }: World, name = '') {
  const cluster = clusters.get(name);
  return cluster && controlPlanes.of(cluster)?.etcd.voters.every(({ host }) => !kubelets.get(host)?.node);
}

/** Abandoning would hide a delete that is stuck for no reason, so it takes a host or a cluster that is really out of reach. */
function resortsIn(world: World) {
  return (
    hasWaited: boolean,
    clusters: (string | undefined)[],
    where?: Parameters<typeof hostOf>[1],
    words = '',
  ) => {
    const host = where && hostOf(world, where);
    const origin = /Cannot reach the cluster at (\S+): /.exec(words)?.[1];
    const isOutOfReach =
      // It was made while its provider's credentials opened another account.
      words.includes('when the machine was created, and is now') ||
      // Or while its cluster's kubeconfig led to another cluster.
      words.includes('now leads to another cluster') ||
      // Or only etcd is left of its cluster, on a host that has been let go.
      words.includes('last working API server') ||
      // Or somebody has deleted the Nodes of its etcd members, through which Tenure finds etcd.
      words.includes('there is no control-plane Node') ||
      (words.includes('No etcd member answers') &&
        clusters.some((name) => hasNoMemberWithNode(world, name))) ||
      // Or it was adopted without one, and a Cluster that is being deleted takes no change.
      words.includes('has no key for etcd') ||
      words.includes('has no spec.serverToken') ||
      // Or it is a quarantined server, whose cluster has gone since, and its Cluster too.
      words.includes('keys do not exist') ||
      words.includes('no Cluster has the certificate authority') ||
      (origin && ![...world.clusters.values()].some(({ api }) => api.origin === origin)) ||
      (host?.isBareMetal && !host.isReachable) ||
      clusters.some((name) => name && !world.clusters.get(name)?.api.isServing);
    return { force: hasWaited, abandon: hasWaited && Boolean(isOutOfReach) };
  };
}

/** Lists what Tenure has, in the order in which to delete it. */
export async function listRemainders(turn: Turn, clustersFirst: boolean): Promise<Remainder[]> {
  const { tenure } = adminOf(turn.world);
  const [machines, pools, clusters, orphans] = [
    await tenure.machines.list(),
    await tenure.pools.list(),
    await tenure.clusters.list(),
    await tenure.orphans.list(),
  ];
  const resorts = resortsIn(turn.world);
  // An orphan's Node can be drained only while Tenure has its Cluster.
  const mayDeleteClusters = orphans.length === 0 && (clustersFirst || pools.length === 0);
  const owners = [...clusters, ...pools].map((owner) => {
    const words = owner.kind === 'Pool' ? owner.status.message : clusterHeadline(owner);
    async function remove(hasWaited: boolean) {
      if (owner.kind === 'Cluster' && !mayDeleteClusters && !hasWaited) return;
      if (!owner.metadata.deletionTimestamp) return deleteResource(turn, owner);
      if (words.includes('protect')) return unprotectAll(turn);
      const { name, uid } = owner.metadata;
      if (owner.kind === 'Pool' || !words.includes('--abandon') || !resorts(hasWaited, [name]).abandon) {
        return;
      }
      turn.say(`admin deletes cluster ${name} again with abandon, for: ${words}`, name);
      return tenure.clusters.delete(name, { uid, abandon: true });
    }
    return { name: owner.metadata.name, words, remove };
  });
  const rest = [
    ...owners,
    ...machines.map((machine) => ({
      name: machine.metadata.name,
      words: `It is ${machine.status.phase}. ${wordsOf(machine)}`,
      remove: (hasWaited: boolean) =>
        machine.metadata.deletionTimestamp
          ? helpDelete(
              turn,
              machine,
              resorts(
                hasWaited,
                [machine.spec.cluster],
                { ...machine.spec, ...machine.status },
                wordsOf(machine),
              ),
            )
          : deleteResource(turn, machine),
    })),
    ...orphans.map((orphan) => ({
      name: orphan.name,
      words: `It is the orphan ${orphan.provider}/${orphan.instanceId}. ${orphan.waitingFor ?? ''}`,
      remove: (hasWaited: boolean) =>
        helpOrphanDelete(
          turn,
          orphan,
          resorts(hasWaited, [...turn.world.records.clusters.keys()], orphan, orphan.waitingFor),
        ),
    })),
  ];
  return rest.length > 0 ? rest : listLeftovers(turn);
}

/** What can go only after the machines: the hosts that are set aside, and the address pools with their leases. */
async function listLeftovers(turn: Turn): Promise<Remainder[]> {
  const { tenure } = adminOf(turn.world);
  const all = await tenure.hosts.list();
  const hosts = all.filter(({ state }) => ['Reserved', 'Kept'].includes(state));
  return [
    // After a restore, a host can be in quarantine for one machine, and carry the mark of a later one.
    ...all
      .filter(({ message }) => message.includes('Clean it by hand'))
      .map(({ provider, name, message }) => ({
        name,
        words: message,
        remove: async () => clearTheWay(turn, message, { name, provider, instanceId: name }),
      })),
    ...hosts.map(({ provider, name, message, machine }) => ({
      name,
      words: message,
      remove: () => tenure.hosts.release(provider, name, { uid: machine?.uid }),
    })),
    ...(await tenure.addressPools.list()).map((pool) => ({
      name: pool.metadata.name,
      words: `It has ${pool.status.leases.length} leases.`,
      async remove() {
        for (const { address, uid } of pool.status.leases) {
          await tenure.addressPools.free(pool.metadata.name, address, { uid });
        }
        await deleteResource(turn, pool);
      },
    })),
  ];
}
