// A managed cluster's endpoint, and kube-vip, which holds it if it is a virtual IP.
import { once } from 'node:events';
import { connect } from 'node:tls';
import type { Clock } from '../../io/clock';
import type { Endpoint } from '../../model/cluster/managed/schema';
import type { KubeApi } from '../api';
import { type Join, type JoinRequest, toYaml } from '../join/request';
import { isReady, type Lease, type Node } from '../objects';

/** From 1.0 on, it marks the virtual IP as deprecated, so that Flannel does not take it for the host's own address. */
export const KUBE_VIP_IMAGE = 'ghcr.io/kube-vip/kube-vip:v1.0.0';
/**
 * These seconds are kube-vip's defaults until 1.1, which has longer ones. A control plane runs several versions side by
 * side during a rollout, and {@link TAKEOVER_MS} has to hold for all of them.
 */
const LEASE_TIMES = { vip_leaseduration: 5, vip_renewdeadline: 3, vip_retryperiod: 1 };
const LEASE_NAME = 'tenure-virtual-ip';
const LEASE = `/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/${LEASE_NAME}`;
/** A kube-vip that is not the leader reads the Lease at least this often. */
const TAKEOVER_MS = 2_500;
const PROBE_MS = 2_000;

export interface StaticPodPaths {
  /** The folder in which the kubelet looks for static pods. */
  manifests: string;
  /** A kubeconfig on the host that may hold a Lease. */
  kubeconfig: string;
}

/** The files that run kube-vip on a control-plane host. The instances elect a leader, which answers ARP for the address. */
export function virtualIpFiles({ name, cluster, roles }: JoinRequest, paths: StaticPodPaths): Join['files'] {
  const { endpoint, kubeVip } = cluster;
  if (!endpoint?.virtualIp || !roles.includes('control-plane')) return [];
  const env = {
    vip_arp: true,
    vip_leaderelection: true,
    ...LEASE_TIMES,
    ...kubeVip?.env,
    address: endpoint.host,
    port: endpoint.port,
    cp_enable: true,
    // In a cluster that Tenure has taken over, it shares the Lease of the instances that are there.
    ...(!cluster.takeover && { cp_namespace: 'kube-system', vip_leasename: LEASE_NAME }),
    vip_nodename: name,
  };
  const pod = {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name: 'kube-vip', namespace: 'kube-system' },
    spec: {
      hostNetwork: true,
      priorityClassName: 'system-node-critical',
      // kube-vip reaches the API server of its own host under this name, so it works before anyone has the address.
      hostAliases: [{ ip: '127.0.0.1', hostnames: ['kubernetes'] }],
      containers: [
        {
          name: 'kube-vip',
          image: kubeVip?.image ?? KUBE_VIP_IMAGE,
          args: ['manager'],
          env: Object.entries(env).map(([name, value]) => ({ name, value: String(value) })),
          securityContext: { capabilities: { add: ['NET_ADMIN', 'NET_RAW'] } },
          volumeMounts: [{ name: 'kubeconfig', mountPath: '/etc/kubernetes/admin.conf', readOnly: true }],
        },
      ],
      volumes: [{ name: 'kubeconfig', hostPath: { path: paths.kubeconfig, type: 'File' } }],
    },
  };
  return [
    { path: `${paths.manifests}/tenure-kube-vip.yaml`, content: toYaml(pod) },
    // The clean-up of a bare-metal host reads this, and takes the address off the host.
    { path: '/var/lib/tenure/virtual-ip', content: `${endpoint.host}\n` },
  ];
}

/** Gives the virtual IP to another control-plane Node if this one has it, so that clients need not wait for an election. */
export async function moveVirtualIpFrom(api: KubeApi, leaving: string): Promise<void> {
  const lease = await api.find<Lease>(LEASE);
  if (lease?.spec.holderIdentity !== leaving) return;
  const { items } = await api.list<Node>('/api/v1/nodes', {
    query: { labelSelector: 'node-role.kubernetes.io/control-plane' },
  });
  const [successor] = items
    .filter((node) => node.metadata.name !== leaving && isReady(node) && !node.spec?.unschedulable)
    // In a rollout, the newest Node is the last to leave.
    .sort((one, other) => other.metadata.creationTimestamp.localeCompare(one.metadata.creationTimestamp));
  if (!successor) return;
  await api.patch(lease, LEASE, { spec: { holderIdentity: successor.metadata.name } });
  await api.clock.sleep(TAKEOVER_MS);
}

/** Whether any TLS server answers at the endpoint. Nothing is sent to it. A load balancer without servers does not answer. */
export async function isEndpointInUse({ host, port }: Endpoint, clock: Clock): Promise<boolean> {
  const socket = connect({ host, port, rejectUnauthorized: false });
  return once(socket, 'secureConnect', { signal: clock.timeout(PROBE_MS) })
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}
