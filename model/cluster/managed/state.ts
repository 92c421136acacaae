// What follows from the record of a managed cluster.
import { isServer, type Role } from '../../machine/roles';
import type { ClusterRecord } from '../../stored/owners';
import type { ClusterSpec, ClusterStatus } from '../schema';
import type { Takeover } from './takeover';

/**
 * Whether Tenure holds the cluster's keys. Any other cluster is reached through its user's kubeconfig. The manifest of a
 * cluster that Tenure has taken over does not show that, so ask with the result of {@link accessOf}.
 */
export const isManaged = (spec: ClusterSpec): boolean => spec.endpoint !== undefined;

/** Whether the Cluster has a version, and Tenure has yet to take the cluster over. */
export const awaitsTakeover = ({ spec, managed }: Pick<ClusterRecord, 'spec' | 'managed'>): boolean =>
  Boolean(spec.kubeconfig && spec.version && !managed);

/** The spec must come from `accessOf`. The default is not stored, so that it changes no Cluster that exists. */
export const approvesServingCertificates = (spec: ClusterSpec): boolean =>
  spec.servingCertificates ? spec.servingCertificates === 'approve' : isManaged(spec);

/** The version that a new machine with these roles gets. Returns nothing unless the cluster is managed. */
export function versionFor(
  cluster: ClusterRecord | undefined,
  roles: Role[] | undefined,
): string | undefined {
  return isServer(roles) ? cluster?.managed?.controlPlaneVersion : cluster?.managed?.workerVersion;
}

/** Whether the cluster has an API server that Tenure may rely on, or has had one. */
export const isFounded = ({ managed, founding }: ClusterRecord): boolean =>
  !managed || founding?.foundedAt !== undefined;

/** The secrets that Tenure derives from a managed cluster's keys. */
export type GeneratedSecret = 'kubeconfig' | 'server-token' | 'etcd-ca' | 'etcd-cert' | 'etcd-key';

/**
 * Returns the spec by which Tenure reaches the cluster. For a managed cluster, it names generated secrets where another
 * cluster names its user's. Their names have a slash, which no manifest can write.
 */
export function accessOf({ metadata, spec: given, managed }: ClusterRecord): ClusterSpec {
  const spec = managed?.takeover ? asTakenOver(given, managed.takeover) : given;
  if (!isManaged(spec)) return spec;
  const named = (secret: GeneratedSecret): { secret: string } => ({ secret: `${metadata.uid}/${secret}` });
  return {
    ...spec,
    kubeconfig: named('kubeconfig'),
    etcd: { ca: named('etcd-ca'), cert: named('etcd-cert'), key: named('etcd-key') },
    serverToken: spec.distribution === 'kubeadm' ? undefined : named('server-token'),
  };
}

/** Fills in what Tenure has read from the cluster, and leaves out the secrets that its own keys have replaced. */
function asTakenOver(spec: ClusterSpec, { id, endpoint, network, config, kubeVip }: Takeover): ClusterSpec {
  const filled = { ...spec, endpoint, network, kubeVip, ca: undefined, certificates: undefined };
  return spec.distribution === 'kubeadm'
    ? { ...filled, takeover: { id, config } }
    : {
        ...filled,
        takeover: { id },
        serverConfig: { ...config, ...spec.serverConfig },
      };
}

/** Splits the name of a generated secret. Returns nothing for a user's secret. */
export function parseGeneratedSecret(
  name: string,
): { clusterUid: string; secret: GeneratedSecret } | undefined {
  const [clusterUid = '', secret] = name.split('/');
  return secret ? { clusterUid, secret: secret as GeneratedSecret } : undefined;
}

/** Whether the status is that of a cluster which takes snapshots, because Tenure has founded it or has taken it over. */
export const takesSnapshots = ({ foundedAt, takeover }: ClusterStatus): boolean =>
  Boolean(foundedAt ?? takeover);
