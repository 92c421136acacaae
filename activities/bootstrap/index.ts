import type { ClusterSpec } from '../../model/cluster';
import type { MachineSpec } from '../../model/machine';
import { isServer, usesJoinToken } from '../../model/roles';
import type { Subject } from '../../model/subject';
import type { Clusters } from '../kubernetes/cluster-access';
import { readToken } from '../kubernetes/join-token';
import type { Kubeconfig } from '../kubernetes/kubeconfig';
import { PermanentError } from '../providers/provider';
import type { Secrets } from '../secrets';
import { certificatesIn, type Join, type JoinRequest } from './join';
import { kubeadmJoin } from './kubeadm';
import { rancherJoin } from './rancher';
import { inheritedSettings } from './server-settings';

/** RKE2's nodes register with its supervisor, not with the API server. */
const RKE2_SUPERVISOR_PORT = '9345';

/** Gathers everything that the machine needs to join. It must never leave the activity. */
export async function prepareJoin(
  subject: Subject,
  node: MachineSpec['node'],
  clusters: Clusters,
): Promise<Join> {
  const { name, uid, roles = [] } = subject;
  const cluster = subject.cluster!.spec;
  const api = await clusters.of(subject).apiFor(subject);
  const request: JoinRequest = {
    name,
    uid,
    roles,
    node,
    cluster,
    address: joinAddress(cluster, api.kubeconfig),
    ca: await joinCa(cluster, api.kubeconfig, clusters.secrets),
    version: (await api.call<{ gitVersion: string }>('GET', '/version')).gitVersion,
    token: usesJoinToken(cluster, roles) ? await readToken(api, uid) : undefined,
    inherited:
      cluster.distribution !== 'kubeadm' && isServer(roles)
        ? await inheritedSettings(api, cluster.distribution)
        : undefined,
    secret: (reference) => clusters.secrets.lines(reference),
  };
  return cluster.distribution === 'kubeadm' ? kubeadmJoin(request) : rancherJoin(request);
}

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
