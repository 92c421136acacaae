// Reads the settings and the keys of a cluster that kubeadm has made.
import type { Secrets } from '../../io/secrets';
import type { ClusterSpec } from '../../model/cluster/schema';
import type { KubeApi } from '../api';
import type { FoundKeys, FoundSettings } from '../distribution';
import { endpointAt, joinAddress, joinCa } from '../join/address';
import type { Node, Pod } from '../objects';
import { apiVersionFor, readClusterConfiguration, withClusterConfig } from './config';
import { type Components, filesOf, unrecordedSettings } from './flags';
import { PKI, readSharedKeys } from './pki';

interface ClusterConfiguration {
  apiVersion?: string;
  controlPlaneEndpoint?: string;
  certificatesDir?: string;
  networking?: { podSubnet?: string; serviceSubnet?: string };
  etcd?: { external?: object };
}

const NO_ENDPOINT =
  'kubeadm-config has no controlPlaneEndpoint, so no other control-plane machine can join. Upgrade the one that it has in place.';

export async function readSettings(
  api: KubeApi,
  spec: ClusterSpec,
  _servers: Node[],
  staticPods: Pod[],
): Promise<FoundSettings> {
  const config = await readClusterConfiguration(api);
  if (!config) {
    return {
      obstacles: ['The cluster has no ConfigMap kube-system/kubeadm-config, so kubeadm has not made it.'],
    };
  }
  const known: ClusterConfiguration = config;
  const { apiVersion, controlPlaneEndpoint, certificatesDir = PKI, networking, etcd } = known;
  const obstacles = [
    etcd?.external && 'Its etcd is external. Tenure can look after etcd only on the control-plane nodes.',
    certificatesDir !== PKI && `Its certificatesDir is ${certificatesDir}, and Tenure supports only ${PKI}.`,
    apiVersion !== apiVersionFor(spec.version!) &&
      `Its kubeadm-config is ${apiVersion}. Convert it with kubeadm config migrate, and upload it again.`,
  ];
  return {
    obstacles: obstacles.filter((each) => typeof each === 'string'),
    found: {
      endpoint: endpointAt(controlPlaneEndpoint || joinAddress(spec, api.kubeconfig)),
      network: { pods: networking?.podSubnet ?? '', services: networking?.serviceSubnet ?? '10.96.0.0/12' },
      config,
      warnings: controlPlaneEndpoint ? [] : [NO_ENDPOINT],
    },
    files: filesOf(config, staticPods),
    unrecorded: unrecordedSettings(withClusterConfig(config, spec.clusterConfig) as Components, staticPods),
  };
}

const AUTHORITIES = ['ca', 'front-proxy-ca', 'etcd/ca'];

export function filesToFetch({ certificates, etcd }: ClusterSpec): string[] {
  const files = [...AUTHORITIES.flatMap((name) => [`${name}.crt`, `${name}.key`]), 'sa.key'];
  return certificates && etcd ? [] : files.map((file) => `${PKI}/${file}`);
}

export async function readKeys(
  api: KubeApi,
  cluster: ClusterSpec,
  secrets: Secrets,
  fetched: string[],
): Promise<FoundKeys> {
  const pair = (index: number): FoundKeys['serverCa'] => ({
    cert: fetched[2 * index]!,
    key: fetched[2 * index + 1]!,
  });
  const shared =
    fetched.length > 0
      ? { serverCa: pair(0), frontProxyCa: pair(1), etcdCa: pair(2), serviceAccountKey: fetched.at(-1)! }
      : await readSharedKeys({
          cluster,
          ca: await joinCa(cluster, api.kubeconfig, secrets),
          secret: (reference) => secrets.lines(reference),
        });
  return { ...shared, clientCa: shared.serverCa, etcdPeerCa: shared.etcdCa, serverToken: '' };
}
