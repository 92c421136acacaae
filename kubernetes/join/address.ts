// Where a new node reaches its cluster, and which certificate authority it expects there.
import type { Secrets } from '../../io/secrets';
import type { Endpoint } from '../../model/cluster/managed/schema';
import type { ClusterSpec } from '../../model/cluster/schema';
import { PermanentError } from '../../model/errors';
import type { Kubeconfig } from '../kubeconfig';
import { certificatesIn } from './request';

/** RKE2's nodes register with its supervisor, not with the API server. */
const RKE2_SUPERVISOR_PORT = '9345';

export function joinAddress(
  { joinAddress: given, distribution }: ClusterSpec,
  { server }: Kubeconfig,
): string {
  const [, host, port] = /^(?:https:\/\/)?(\[.*\]|[^:/]+)(?::(\d+))?/i.exec(given ?? server)!;
  if (distribution === 'rke2') return `${host}:${(given && port) ?? RKE2_SUPERVISOR_PORT}`;
  return `${host}:${port ?? (given ? '6443' : '443')}`;
}

export async function joinCa(
  { ca, joinAddress: given }: ClusterSpec,
  kubeconfig: Kubeconfig,
  secrets: Secrets,
): Promise<string> {
  if (new URL(kubeconfig.server).pathname !== '/' && !(ca && given)) {
    throw new PermanentError(
      'JoinFailed',
      "The kubeconfig's server has a path, so it is a proxy such as Rancher's, and no node can join there. The Cluster must give the cluster's own spec.joinAddress and spec.ca.",
    );
  }
  const pem = ca ? await secrets.lines(ca) : (kubeconfig.tls.ca ?? '');
  if (certificatesIn(pem).length > 0) return pem;
  throw new PermanentError(
    'JoinFailed',
    ca
      ? `The secret ${ca.secret} holds no certificate.`
      : "The kubeconfig has no CA, so the Cluster must give the cluster's as spec.ca.",
  );
}

/** Reads `host` or `host:port` as the endpoint of a cluster. */
export function endpointAt(address: string): Endpoint {
  const [, host, port = '6443'] = /^(\[.*\]|[^:]+|.*)(?::(\d+))?$/.exec(address)!;
  return { host: host!.replace(/[[\]]/g, '').toLowerCase(), port: Number(port), virtualIp: false };
}
