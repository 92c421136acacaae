import { quote } from '../../io/shell';
import { isManaged } from '../../model/cluster/managed/state';
import { minorOf } from '../../model/cluster/managed/version';
import { isServer } from '../../model/machine/roles';
import { writeFileCommand } from '../join/render';
import { type JoinRequest, toYaml } from '../join/request';
import { forgetCrashes, waitWhile } from '../join/systemd';
import { apiVersionFor, DNS_VERSION_LABEL, DNS_VERSION_PLACEHOLDER } from './config';
import { interimCertificate } from './serving-certificate';

export const CONFIG_FILE = '/etc/kubernetes/tenure-join.yaml';

/** The script that runs `kubeadm init` or `kubeadm join` with the configuration in {@link CONFIG_FILE}. */
export function kubeadmScript(command: 'init' | 'join', request: JoinRequest): string {
  const { cluster, roles, version } = request;
  const isManagedServer = isManaged(cluster) && isServer(roles);
  return [
    ...(isManaged(cluster) ? requireVersion(version) : []),
    ...(isManagedServer ? labelDnsVersion(version) : []),
    ...interimCertificate(request, CONFIG_FILE),
    'systemctl enable kubelet',
    ...forgetCrashes('kubelet'),
    // kubeadm would wait four minutes for a kubelet that cannot start, and then not say why.
    `kubeadm ${command} --config ${CONFIG_FILE} &`,
    'kubeadm=$!',
    ...waitWhile('kill -0 $kubeadm 2>/dev/null', 'kubelet', ['kill $kubeadm']),
    'wait $kubeadm',
    ...(isManagedServer && command === 'join' ? runUpgradePhases(version) : []),
    `rm -f ${CONFIG_FILE}`,
  ].join('\n');
}

/** Fails before the host has touched the cluster. Tenure also checks the version that the Node reports. */
export function requireVersion(version: string): string[] {
  const wanted = quote(version);
  return [
    `require() { case $2 in ${wanted} | ${wanted}[-+]*) ;; *) echo "error: the host has $1 \${2:-in no version}, but the machine must run" ${wanted}; exit 1 ;; esac; }`,
    `require kubelet "$(kubelet --version | cut -d' ' -f2)"`,
    'require kubeadm "$(kubeadm version --output short)"',
  ];
}

/** Only the host's own kubeadm knows which CoreDNS belongs to its version. An upgrade reads that from the Node. */
function labelDnsVersion(version: string): string[] {
  return [
    `dns=$(kubeadm config images list --kubernetes-version ${quote(version)} | sed -n 's/.*coredns:\\([-.0-9a-z]*\\)$/\\1/p')`,
    `sed -i "s|${DNS_VERSION_PLACEHOLDER}|${DNS_VERSION_LABEL}=$dns|" ${CONFIG_FILE}`,
  ];
}

/**
 * Has the host's own kubeadm bring the kubelets' ConfigMap and its RBAC rules up to its version, as `kubeadm upgrade apply`
 * does. Outside an upgrade, this changes nothing. Before Kubernetes 1.32, these phases cannot be run on their own.
 */
function runUpgradePhases(version: string): string[] {
  if (minorOf(version) < 32) return [];
  const config = {
    apiVersion: apiVersionFor(version),
    kind: 'UpgradeConfiguration',
    apply: { kubernetesVersion: version },
  };
  return [
    writeFileCommand({ path: CONFIG_FILE, content: toYaml(config) }),
    `phase() { kubeadm upgrade apply phase "$@" --config ${CONFIG_FILE}; }`,
    'upgrade() { phase upload-config kubelet && phase bootstrap-token; }',
    // A load balancer may still be adding the host.
    'upgrade || { sleep 10; upgrade; }',
  ];
}
