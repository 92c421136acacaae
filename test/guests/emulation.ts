// What a control plane needs in order to run in an emulated guest.

/** kubeadm's probes would keep an emulated guest busy with TLS, and would restart whatever is slow because of that. */
const PROBES_PATCH = JSON.stringify([
  { op: 'remove', path: '/spec/containers/0/livenessProbe' },
  { op: 'add', path: '/spec/containers/0/startupProbe/periodSeconds', value: 30 },
]);
const READINESS_PATCH = JSON.stringify([
  { op: 'add', path: '/spec/containers/0/readinessProbe/periodSeconds', value: 30 },
]);
const patches = (content: string, suffix: string, targets: string[]) =>
  targets.map((target) => ({ path: `/opt/patches/${target}${suffix}+json.json`, content }));

/** For cloud-init's `write_files`. */
export const PROBE_PATCHES = [
  ...patches(PROBES_PATCH, '0', ['etcd', 'kube-apiserver', 'kube-controller-manager', 'kube-scheduler']),
  ...patches(READINESS_PATCH, '1', ['etcd', 'kube-apiserver', 'kube-scheduler']),
];

const flags = (given: object) => Object.entries(given).map(([name, value]) => ({ name, value }));
const election = {
  extraArgs: flags({
    'leader-elect-lease-duration': '150s',
    'leader-elect-renew-deadline': '130s',
    'leader-elect-retry-period': '15s',
  }),
};

export const SLOW_CLUSTER_CONFIG = {
  // Debian's etcd, whose flags kubeadm chooses by this tag.
  etcd: {
    local: {
      imageTag: '3.5.16-0',
      extraArgs: flags({
        'heartbeat-interval': '1000',
        'election-timeout': '10000',
        'experimental-watch-progress-notify-interval': '10m',
      }),
    },
  },
  // Both keep an idle API server at work, and kubeadm's join gives up if that takes 10 s to answer, or etcd 2 s.
  apiServer: {
    extraArgs: flags({ 'enable-priority-and-fairness': 'false', 'etcd-count-metric-poll-period': '0' }),
  },
  controllerManager: {
    extraArgs: [...election.extraArgs, ...flags({ 'node-monitor-grace-period': '5m' })],
  },
  scheduler: election,
};

export const SLOW_JOIN_CONFIG = {
  timeouts: {
    controlPlaneComponentHealthCheck: '15m',
    etcdAPICall: '10m',
    kubernetesAPICall: '5m',
    tlsBootstrap: '15m',
    upgradeManifests: '15m',
  },
  patches: { directory: '/opt/patches' },
};
