// The static pods that someone has added to a control plane. A new host gets none of them from the cluster.
import type { Takeover } from '../../model/cluster/managed/takeover';
import type { KubeApi } from '../api';
import type { Node, Pod } from '../objects';
import { podsOn } from '../pods';

const OF_THE_DISTRIBUTION =
  /^(etcd|kube-(apiserver|controller-manager|scheduler|proxy)|cloud-controller-manager)$/;
/** Without these, kube-vip shares this Lease. */
const KUBE_VIP_DEFAULTS = { vip_leasename: 'plndr-cp-lock', cp_namespace: 'kube-system' };

export async function staticPodsOn(api: KubeApi, servers: Node[]): Promise<Pod[]> {
  const pods = await Promise.all(servers.map(({ metadata }) => podsOn(api, metadata.name)));
  return pods.flat().filter(({ metadata }) => metadata.annotations?.['kubernetes.io/config.mirror']);
}

/** Tenure runs kube-vip on each new host if it holds the endpoint by ARP. `others` names every other added static pod. */
export function addedAmong(
  staticPods: Pod[],
  endpoint: string,
): Pick<Takeover, 'kubeVip'> & { others: string[] } {
  const added = staticPods.filter((pod) => !OF_THE_DISTRIBUTION.test(nameOf(pod)));
  const holders = added.filter((pod) => {
    const { address, vip_address: formerAddress, vip_arp: arp } = environmentOf(pod);
    return (address ?? formerAddress) === endpoint && arp === 'true';
  });
  const others = new Set(added.filter((pod) => !holders.includes(pod)).map(nameOf));
  return {
    kubeVip: holders[0] && {
      image: holders[0].spec.containers[0]!.image,
      env: { ...KUBE_VIP_DEFAULTS, ...environmentOf(holders[0]) },
    },
    others: [...others],
  };
}

const nameOf = ({ metadata, spec }: Pod): string => metadata.name.replace(`-${spec.nodeName}`, '');

/** The settings for BGP can hold a password. */
function environmentOf({ spec }: Pod): Record<string, string> {
  const pairs = (spec.containers[0]?.env ?? []).flatMap(({ name, value }) =>
    value === undefined || name.startsWith('bgp') ? [] : [[name, value] as const],
  );
  return Object.fromEntries(pairs);
}
