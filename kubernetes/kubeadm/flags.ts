// Compares the flags and the volumes that a control plane runs with to those in kubeadm-config. kubeadm writes each static pod's manifest
// anew from that ConfigMap, in a join and in an upgrade, so any other is then lost.
import type { Pod } from '../objects';
import { filesNamedBy, type Flag, isCommonVolume, type Mount, type NamedFiles } from '../takeover/host-files';

interface Component {
  extraArgs?: { name: string; value: string }[] | Record<string, string>;
  extraVolumes?: Mount[];
}

export interface Components {
  apiServer?: Component;
  controllerManager?: Component;
  scheduler?: Component;
  etcd?: { local?: Component };
}

/** The flags that kubeadm sets by itself. */
const OWN_FLAGS = new Set(
  `advertise-address allow-privileged authorization-mode client-ca-file enable-admission-plugins enable-bootstrap-token-auth
  etcd-cafile etcd-certfile etcd-keyfile etcd-servers kubelet-client-certificate kubelet-client-key
  kubelet-preferred-address-types proxy-client-cert-file proxy-client-key-file requestheader-allowed-names
  requestheader-client-ca-file requestheader-extra-headers-prefix requestheader-group-headers requestheader-username-headers
  secure-port service-account-issuer service-account-key-file service-account-signing-key-file service-cluster-ip-range
  tls-cert-file tls-private-key-file
  allocate-node-cidrs authentication-kubeconfig authorization-kubeconfig bind-address cluster-cidr cluster-name
  cluster-signing-cert-file cluster-signing-key-file controllers kubeconfig leader-elect root-ca-file
  service-account-private-key-file use-service-account-credentials
  advertise-client-urls cert-file client-cert-auth data-dir experimental-initial-corrupt-check
  experimental-watch-progress-notify-interval initial-advertise-peer-urls initial-cluster initial-cluster-state key-file
  listen-client-urls listen-metrics-urls listen-peer-urls name peer-cert-file peer-client-cert-auth peer-key-file
  peer-trusted-ca-file snapshot-count trusted-ca-file watch-progress-notify-interval`.split(/\s+/),
);
/** For these flags, any other value is somebody else's. */
const OWN_VALUES: Record<string, string> = {
  'authorization-mode': 'Node,RBAC',
  'bind-address': '127.0.0.1',
  'enable-admission-plugins': 'NodeRestriction',
  'feature-gates': 'InitialCorruptCheck=true',
};

const byPod = (config: Components): Record<string, Component | undefined> => ({
  'kube-apiserver': config.apiServer,
  'kube-controller-manager': config.controllerManager,
  'kube-scheduler': config.scheduler,
  etcd: config.etcd?.local,
});

function flagsOf(component: Component | undefined): Flag[] {
  const args = component?.extraArgs ?? [];
  return Array.isArray(args) ? args.map(({ name, value }) => [name, value]) : Object.entries(args);
}

const componentOf = ({ spec }: Pod): string => spec.containers[0]?.name ?? '';

function flagsIn({ spec }: Pod): Flag[] {
  const { command = [], args = [] } = spec.containers[0]!;
  return [...command, ...args].flatMap((arg): Flag[] => {
    const [, name, value = ''] = /^--([^=]+)=?(.*)$/s.exec(arg) ?? [];
    return name ? [[name, value]] : [];
  });
}

/** Leaves out those that kubeadm adds by itself. */
function addedMountsIn({ spec }: Pod): Mount[] {
  return (spec.containers[0]!.volumeMounts ?? []).flatMap(({ name, mountPath }) => {
    const hostPath = spec.volumes?.find((volume) => volume.name === name)?.hostPath?.path;
    return hostPath && name !== 'etcd-data' && !isCommonVolume(hostPath) ? [{ hostPath, mountPath }] : [];
  });
}

/** Each is like `kube-apiserver --audit-log-path`. A flag's value could be a secret, so it is left out. */
export function unrecordedSettings(config: Components, staticPods: Pod[]): string[] {
  const components = byPod(config);
  const found = staticPods.flatMap((pod) => {
    const component = componentOf(pod);
    if (!(component in components)) return [];
    const recorded = flagsOf(components[component]).map(([name]) => name);
    const flags = flagsIn(pod)
      .filter(([name, value]) => (name in OWN_VALUES ? OWN_VALUES[name] !== value : !OWN_FLAGS.has(name)))
      .filter(([name]) => !recorded.includes(name));
    const mounts = addedMountsIn(pod).filter(
      ({ hostPath }) => !components[component]?.extraVolumes?.some((each) => each.hostPath === hostPath),
    );
    return [
      ...flags.map(([name]) => `${component} --${name}`),
      ...mounts.map(({ hostPath }) => `${component}'s volume ${hostPath}`),
    ];
  });
  return [...new Set(found)];
}

/** A flag that only a static pod has may come from a patch or from `clusterConfig`, so its file is needed too. */
export function filesOf(config: Components, staticPods: Pod[] = []): NamedFiles {
  const each = Object.entries(byPod(config)).map(([name, component]) => {
    const pods = staticPods.filter((pod) => componentOf(pod) === name);
    const running = pods.flatMap(flagsIn).filter(([flag]) => !OWN_FLAGS.has(flag));
    const mounts = [...(component?.extraVolumes ?? []), ...pods.flatMap(addedMountsIn)];
    return filesNamedBy([...flagsOf(component), ...running], mounts);
  });
  return {
    paths: [...new Set(each.flatMap(({ paths }) => paths))],
    ifPresent: [],
    mounts: each.flatMap(({ mounts }) => mounts),
    volumes: [...new Set(each.flatMap(({ volumes }) => volumes))],
  };
}
