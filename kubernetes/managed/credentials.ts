// The short-lived credentials that Tenure issues from a managed cluster's keys, for itself and for its admins.
import { stringify } from 'yaml';
import type { Clock } from '../../io/clock';
import type { IssuedKubeconfig } from '../../model/cluster/managed/schema';
import { type GeneratedSecret, parseGeneratedSecret } from '../../model/cluster/managed/state';
import { issueClientCertificate, type KeyPair, newKey } from './certificates';
import type { ClusterKeys } from './keys';

/** The group of everyone who has an issued kubeconfig. A role binding makes it cluster-admin. */
export const ADMIN_GROUP = 'tenure:admins';

/** Tenure needs no role binding, so it cannot be locked out. This credential never leaves the process that issued it. */
export const TENURE = { user: 'tenure', group: 'system:masters' };
const LIFE_MS = 24 * 3_600_000;
/** Tenure issues its own certificates again after this long. */
const RENEW_AFTER_MS = LIFE_MS / 2;

interface Issued {
  keys: ClusterKeys;
  /** The private key stays the same when the certificates are renewed, so any two secrets that were read fit together. */
  key: string;
  secrets: Record<GeneratedSecret, string>;
}

export class ClusterCredentials {
  private readonly byCluster = new Map<string, { issued: Promise<Issued>; renewAt: number }>();

  constructor(
    private readonly readKeys: (clusterUid: string) => Promise<ClusterKeys>,
    private readonly clock: Clock,
  ) {}

  async keysOf(clusterUid: string): Promise<ClusterKeys> {
    return (await this.current(clusterUid)).keys;
  }

  /** Returns the content of a generated secret, or nothing if the name is not that of one. */
  readonly secret = (name: string): Promise<string> | undefined => {
    const parsed = parseGeneratedSecret(name);
    return parsed && this.current(parsed.clusterUid).then(({ secrets }) => secrets[parsed.secret]);
  };

  /** Drops a deleted cluster's keys from memory. */
  forget(clusterUid: string): void {
    this.byCluster.delete(clusterUid);
  }

  private current(clusterUid: string): Promise<Issued> {
    const last = this.byCluster.get(clusterUid);
    if (last && this.clock.now() < last.renewAt) return last.issued;
    const issued = this.issue(clusterUid, last?.issued);
    this.byCluster.set(clusterUid, { issued, renewAt: this.clock.now() + RENEW_AFTER_MS });
    issued.catch(() => this.forget(clusterUid));
    return issued;
  }

  private async issue(clusterUid: string, last?: Promise<Issued>): Promise<Issued> {
    const keys = await this.readKeys(clusterUid);
    const key = (await last)?.key ?? (await newKey());
    const notAfter = new Date(this.clock.now() + LIFE_MS);
    const cert = await issueClientCertificate(keys.clientCa, TENURE, key, notAfter, this.clock);
    const secrets = {
      kubeconfig: kubeconfigOf('tenure', TENURE.user, keys, { cert, key }),
      'server-token': keys.serverToken,
      'etcd-ca': keys.etcdCa.cert,
      'etcd-cert': await issueClientCertificate(
        keys.etcdCa,
        { user: TENURE.user },
        key,
        notAfter,
        this.clock,
      ),
      'etcd-key': key,
    };
    return { keys, key, secrets };
  }
}

/** Issues a kubeconfig for an admin. The cluster's audit log shows them as `tenure:` and the name of their token. */
export async function issueKubeconfig(
  keys: ClusterKeys,
  cluster: string,
  tokenName: string,
  ttlMs: number,
  clock: Clock,
): Promise<IssuedKubeconfig> {
  const [key, user] = [await newKey(), `tenure:${tokenName}`];
  // A certificate's times are whole seconds.
  const notAfter = new Date(Math.floor((clock.now() + ttlMs) / 1_000) * 1_000);
  const cert = await issueClientCertificate(
    keys.clientCa,
    { user, group: ADMIN_GROUP },
    key,
    notAfter,
    clock,
  );
  return {
    kubeconfig: kubeconfigOf(cluster, `${user}@${cluster}`, keys, { cert, key }),
    expiresAt: notAfter.toISOString(),
  };
}

function kubeconfigOf(
  name: string,
  user: string,
  { server, serverCa }: ClusterKeys,
  { cert, key }: KeyPair,
): string {
  const kubeconfig = {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name, cluster: { server, 'certificate-authority-data': btoa(serverCa.cert) } }],
    users: [{ name: user, user: { 'client-certificate-data': btoa(cert), 'client-key-data': btoa(key) } }],
    contexts: [{ name, context: { cluster: name, user } }],
    'current-context': name,
  };
  return stringify(kubeconfig, { version: '1.1', lineWidth: 0 });
}
