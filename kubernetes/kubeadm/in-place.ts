// kubeadm's own upgrade of a host, and its renewal of certificates.
import { isServer } from '../../model/machine/roles';
import type { HostUpgrade } from '../distribution';
import { writeFileCommand } from '../join/render';
import { toYaml } from '../join/request';
import type { Pod } from '../objects';
import { apiVersionFor } from './config';
import { requireVersion } from './script';

const MANIFESTS = '/etc/kubernetes/manifests';
const RENEWED_LABEL = 'tenure/renewed';

/** The fields of a join's configuration that count for an upgrade too. */
interface JoinConfig {
  nodeRegistration?: { ignorePreflightErrors?: string[]; imagePullPolicy?: string };
  patches?: object;
  timeouts?: object;
  skipPhases?: string[];
}

export function upgradeHost({ version, isFirst, joinConfig }: HostUpgrade): string[] {
  const { nodeRegistration, patches, timeouts, skipPhases }: JoinConfig = joinConfig ?? {};
  const options = {
    ignorePreflightErrors: nodeRegistration?.ignorePreflightErrors,
    imagePullPolicy: nodeRegistration?.imagePullPolicy,
    patches,
    skipPhases: skipPhases?.filter((phase) => phase === 'preflight'),
  };
  const config = {
    apiVersion: apiVersionFor(version),
    kind: 'UpgradeConfiguration',
    ...(isFirst ? { apply: { kubernetesVersion: version, ...options } } : { node: options }),
    timeouts,
  };
  return [
    ...requireVersion(version),
    writeFileCommand({ path: './upgrade.yaml', content: toYaml(config) }),
    // Not every version of kubeadm takes --yes beside --config.
    `echo y | kubeadm upgrade ${isFirst ? 'apply' : 'node'} --config upgrade.yaml`,
    'systemctl daemon-reload',
    'systemctl restart kubelet',
  ];
}

/** A new label makes the kubelet restart a static pod. Its manifest is never missing, wherever the script is cut short. */
export function renewHost({ id, roles }: HostUpgrade): string[] {
  if (!isServer(roles)) return [];
  const draft = `${MANIFESTS}/../tenure-manifest`;
  return [
    'kubeadm certs renew all',
    'for component in etcd kube-apiserver kube-controller-manager kube-scheduler; do',
    `  (umask 077; sed -e '\\|^    ${RENEWED_LABEL}:|d' -e 's|^    component: .*|&\\n    ${RENEWED_LABEL}: "${id}"|' ${MANIFESTS}/$component.yaml >${draft})`,
    `  mv ${draft} ${MANIFESTS}/$component.yaml`,
    'done',
  ];
}

export const isRenewed = ({ metadata }: Pod, id: string): boolean => metadata.labels?.[RENEWED_LABEL] === id;
