import { randomBytes } from 'node:crypto';
import { isIPv6 } from 'node:net';
import type { Clock } from '../../io/clock';
import type { Endpoint } from '../../model/cluster/managed/schema';
import { type KeyPair, newAuthority, newKey } from './certificates';

/** Everything secret about a managed cluster. It is stored sealed, so fields may be added and never changed. */
export interface ClusterKeys {
  /** The URL of its API server, which never changes. */
  server: string;
  /** Signs the certificates of the API server. */
  serverCa: KeyPair;
  /** Signs the certificates with which clients reach the API server. */
  clientCa: KeyPair;
  frontProxyCa: KeyPair;
  etcdCa: KeyPair;
  etcdPeerCa: KeyPair;
  serviceAccountKey: string;
  /** For RKE2 and k3s. */
  serverToken: string;
  /** Each control-plane machine's secret for receiving the keys is derived from this. */
  handoverSeed: string;
  /** What else the control-plane hosts of a cluster that Tenure has taken over need, such as an encryption configuration. */
  hostFiles?: { path: string; content: string }[];
}

export function hostAndPort({ host, port }: Pick<Endpoint, 'host' | 'port'>): string {
  return `${isIPv6(host) ? `[${host}]` : host}:${port}`;
}

/** Unless `separateAuthorities` is set, one authority signs for both servers and clients, in Kubernetes and in etcd. */
export async function generateKeys(
  endpoint: Endpoint,
  separateAuthorities: boolean,
  clock: Clock,
): Promise<ClusterKeys> {
  const [serverCa, frontProxyCa, etcdCa, serviceAccountKey] = await Promise.all([
    newAuthority('kubernetes', clock),
    newAuthority('front-proxy-ca', clock),
    newAuthority('etcd-ca', clock),
    newKey(),
  ]);
  return {
    server: `https://${hostAndPort(endpoint)}`,
    serverCa,
    clientCa: separateAuthorities ? await newAuthority('client-ca', clock) : serverCa,
    frontProxyCa,
    etcdCa,
    etcdPeerCa: separateAuthorities ? await newAuthority('etcd-peer-ca', clock) : etcdCa,
    serviceAccountKey,
    serverToken: randomBytes(32).toString('hex'),
    handoverSeed: randomBytes(32).toString('hex'),
  };
}
