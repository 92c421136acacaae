import type { Secrets } from '../io/secrets';
import type { ClusterSpec } from '../model/cluster';
import type { KubeApi } from './api';
import type { ClusterClient } from './cluster-client';
import type { EtcdMembership } from './etcd-membership';
import type { Join, JoinRequest } from './join/request';

/** Everything in which one Kubernetes distribution differs from another. */
export interface Distribution {
  /** The value of a Node's `node-role.kubernetes.io/*` labels. */
  roleLabelValue: string;
  /** The Secret in `kube-system` by which the distribution refuses another host with the same node name, if it keeps one. */
  nodeSecretName?(node: string): string;
  /** Returns the files and the script that join a host to the cluster. */
  join(request: JoinRequest, api: KubeApi): Promise<Join>;
  etcdMembership(client: ClusterClient, secrets: Secrets, spec: ClusterSpec): EtcdMembership;
}
