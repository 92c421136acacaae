import type { ClusterSpec } from '../../model/cluster/schema';
import type { KubeApi } from '../api';
import { type Join, type JoinRequest, overlaid, toYaml } from '../join/request';
import { virtualIpFiles } from '../managed/endpoint';
import { type EtcdFolders, placeDatabase } from '../restore/script';
import { apiVersionFor, clusterConfiguration, nodeRegistration } from './config';
import { CONFIG_FILE, kubeadmScript } from './script';
import { componentsOf } from './upgrade';

/** The phases that both `kubeadm join` and `kubeadm init` have. */
const SHARED_PHASES = ['preflight', 'kubelet-start', 'wait-control-plane'];

interface JoinConfig {
  nodeRegistration?: { ignorePreflightErrors?: string[] };
  patches?: object;
  timeouts?: object;
  skipPhases?: string[];
  controlPlane?: { localAPIEndpoint?: object };
}

/** The flags are a list from kubeadm's v1beta4 on, and were a mapping before. */
interface LocalEtcd {
  dataDir?: string;
  extraArgs?: { name: string; value: string }[] | Record<string, string>;
}

/** Any control-plane machine of a pool may become the founder, so its `joinConfig` is translated for `kubeadm init`. */
export async function kubeadmInit(request: JoinRequest): Promise<Join> {
  const { cluster, version, restores } = request;
  // A cluster that Tenure has taken over keeps its own settings, which may have changed since.
  const config = restores?.settings?.cluster;
  const takeover = cluster.takeover && config ? { ...cluster.takeover, config } : cluster.takeover;
  const configuration: { etcd?: { local?: LocalEtcd } } = clusterConfiguration(
    { ...cluster, takeover },
    version,
  );
  const dataDir = configuration.etcd?.local?.dataDir ?? '/var/lib/etcd';
  const given: JoinConfig = request.node?.joinConfig ?? {};
  const init = {
    apiVersion: apiVersionFor(version),
    kind: 'InitConfiguration',
    // kubeadm insists on creating a token. Nothing uses it, so it expires at once.
    bootstrapTokens: [{ ttl: '1s' }],
    nodeRegistration: overlaid(given.nodeRegistration, {
      ...nodeRegistration(request),
      ...(restores && ignoringData(given, dataDir)),
    }),
    localAPIEndpoint: given.controlPlane?.localAPIEndpoint,
    patches: given.patches,
    timeouts: given.timeouts,
    skipPhases: [
      ...SHARED_PHASES.filter((phase) => given.skipPhases?.includes(phase)),
      // The snapshot has kube-proxy and DNS as their owner has changed them. kubeadm would note them as disabled in the
      // configuration that it uploads.
      ...(restores ? ['addon', 'upload-config/kubeadm'] : []),
      'show-join-command',
    ],
  };
  // On the first host, admin.conf has no rights until kubeadm has granted them through the virtual IP.
  const paths = { manifests: '/etc/kubernetes/manifests', kubeconfig: '/etc/kubernetes/super-admin.conf' };
  return {
    files: [
      {
        path: CONFIG_FILE,
        content: [toYaml(init), toYaml(configuration), restores?.settings?.kubelet]
          .filter(Boolean)
          .join('---\n'),
      },
      ...virtualIpFiles(request, paths),
    ],
    script: [
      ...(restores ? placeDatabase(foldersOf(dataDir, configuration.etcd?.local), restores.revision) : []),
      kubeadmScript('init', request),
    ].join('\n'),
  };
}

function foldersOf(dataDir: string, etcd: LocalEtcd | undefined): EtcdFolders {
  const extraArgs = etcd?.extraArgs ?? [];
  const flag = (name: string): string | undefined =>
    Array.isArray(extraArgs) ? extraArgs.findLast((each) => each.name === name)?.value : extraArgs[name];
  return { dataDir: flag('data-dir') ?? dataDir, walDir: flag('wal-dir') };
}

/** kubeadm refuses a folder that has etcd's data, and also a list in which other checks stand beside `all`. */
function ignoringData({ nodeRegistration }: JoinConfig, dataDir: string): object {
  const ignored = nodeRegistration?.ignorePreflightErrors ?? [];
  const check = `DirAvailable-${dataDir.replaceAll('/', '-')}`;
  return {
    ignorePreflightErrors: ignored.some((each) => each.toLowerCase() === 'all')
      ? ignored
      : [...ignored, check],
  };
}

/** Looks for the objects that the last phases of `kubeadm init` create. */
export async function isInitialized(api: KubeApi, spec: ClusterSpec): Promise<boolean> {
  const paths = [
    '/apis/rbac.authorization.k8s.io/v1/namespaces/kube-public/rolebindings/kubeadm:bootstrap-signer-clusterinfo',
    ...Object.values(componentsOf(spec)),
  ];
  return (await Promise.all(paths.map((path) => api.find(path)))).every(Boolean);
}
