import { randomBytes } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { buildSync } from 'esbuild';
import { quote } from '../../io/shell';
import { Installation } from './installation';
import { KUBERNETES_MISSING } from './kubernetes';
import { HOSTS_MISSING, newSshKey, TestHost } from './test-host';

const {
  TENURE_TEST_KUBERNETES: NEWER_PROGRAMS,
  TENURE_TEST_OLDER_KUBERNETES: OLDER_PROGRAMS,
  TENURE_TEST_KUBE_VIP: KUBE_VIP,
} = process.env;

export const LAB_MISSING =
  HOSTS_MISSING ||
  KUBERNETES_MISSING ||
  (!(existsSync('/usr/sbin/haproxy') && existsSync('/usr/bin/socat')) && "Debian's haproxy and socat");

/** The version of the programs in a folder. */
const versionIn = (programs = '') =>
  programs
    ? `v${/kubernetes-server-([\d.]+)-/.exec(readdirSync(join(programs, '../conda-meta')).join())![1]}`
    : '';
export const [OLDER, NEWER] = [versionIn(OLDER_PROGRAMS), versionIn(NEWER_PROGRAMS)];

const GATEWAY = '10.77.0.1';
export const LOAD_BALANCER = { host: GATEWAY, port: 8443 };
export const VIRTUAL_IP = { host: '10.77.0.200', virtualIp: true };

const ETCD_PKI = '/etc/kubernetes/pki/etcd';
/** On a control-plane host, this command reaches its own member. */
export const ETCDCTL = `/opt/etcdctl --cacert ${ETCD_PKI}/ca.crt --cert ${ETCD_PKI}/peer.crt --key ${ETCD_PKI}/peer.key --command-timeout 1m`;

/** Lets `tenure api` and Temporal run on loopback, while a Temporal worker runs in the host's network. */
export async function startApiBeside(site: Installation, host: TestHost) {
  await startTemporal(site);
  await Promise.all([host.reach(site.ports.temporal), site.start('api')]);
}

/** Runs the API in the host's network too, because an adoption and a takeover have it read the hosts and their cluster. */
async function startApiIn(site: Installation, host: TestHost) {
  const { api, temporal } = site.ports;
  await startTemporal(site);
  await Promise.all([
    host.reach(temporal),
    host.expose(() => ['socat', '-', `TCP:127.0.0.1:${api},nodelay`], api),
  ]);
  await startIn(site, host, 'api');
}

function startTemporal(site: Installation) {
  site.write('.tenure/sealing-key', randomBytes(32).toString('base64'));
  return site.startOutsideTemporal();
}

function startIn(site: Installation, host: TestHost, role: 'api' | 'worker') {
  const program = host.spawnInNetwork([process.execPath, site.program, role], {
    cwd: site.dir,
    env: site.env,
  });
  site.programs.push(program);
  return program.printed(/is ready/);
}

export const startWorkerIn = (site: Installation, host: TestHost) => startIn(site, host, 'worker');

/** Runs the real kubectl in a host's network, with a kubeconfig that Tenure has issued. Returns what it prints. */
export async function kubectlIn(
  host: TestHost,
  site: Installation,
  cluster: string,
  command: string,
  input?: string,
) {
  const file = join(site.dir, `${cluster}.kubeconfig`);
  if (!existsSync(file)) {
    site.write(
      `${cluster}.kubeconfig`,
      (await site.tenure.clusters.kubeconfig(cluster, { ttl: '8h' })).kubeconfig,
    );
  }
  const args = [
    join(NEWER_PROGRAMS!, 'kubectl'),
    '--kubeconfig',
    file,
    '--request-timeout=30s',
    ...command.split(' '),
  ];
  const { status, stdout, stderr } = await host.spawnInNetwork(args, { input, env: site.env }).ended;
  if (status !== 0) throw new Error(`kubectl ${command}: ${stderr}`);
  return stdout.trim();
}

/** A host on which the real kubeadm, etcd and control plane run as plain processes, under a stand-in kubelet. */
class LabHost extends TestHost {
  constructor(
    readonly address: string,
    authorizedKey: string,
    kubelet: string,
  ) {
    const programs = {
      [`kubernetes/${NEWER}`]: NEWER_PROGRAMS,
      [`kubernetes/${OLDER}`]: OLDER_PROGRAMS,
      etcd: `${NEWER_PROGRAMS}/etcd`,
      etcdctl: `${NEWER_PROGRAMS}/etcdctl`,
      'kube-vip': KUBE_VIP,
      node: process.execPath,
      'kubelet.js': kubelet,
    };
    const mounts = Object.entries(programs)
      .filter(([, from]) => from)
      .map(
        ([to, from]) =>
          `${to.includes('/') ? 'mkdir -p' : 'touch'} opt/${to}; mount --bind -o ro ${quote(from!)} opt/${to}`,
      );
    super(authorizedKey, {
      mounts: ['mount -t proc -o ro proc proc', ...mounts].join('\n'),
      services: '/usr/sbin/sshd',
      standIns: join(__dirname, '../stand-ins/control-plane/bin'),
    });
    mkdirSync(join(this.root, 'opt'));
    symlinkSync('/run', join(this.root, 'var/run'));
    this.set('/etc/resolv.conf', '');
  }

  /** Boots it, with a cable to the network's bridge. */
  async plugInto(network: TestHost) {
    await this.powerOn();
    const link = `host${this.address.split('.')[3]}`;
    const cable = `ip link add ${link} master lab up type veth peer name eth0 netns ${this.pid}`;
    const { stderr } = await network.spawnInNetwork(cable.split(' ')).ended;
    if (stderr) throw new Error(stderr);
    await this.run(
      `ip address add ${this.address}/24 dev eth0; ip link set eth0 up; ip route add default via ${GATEWAY}`,
    );
  }

  /** Every part of a node that is on the host, found without Tenure's own checks. */
  async traces() {
    const found = await this.run(`
      ps -eo stat=,comm= | grep -v '^Z' | grep -Eo 'etcd|kube-.*|node|openssl'
      find /var/lib/kubelet /var/lib/etcd /var/lib/tenure /etc/kubernetes ! -type d ! -name .kubelet-keep 2>/dev/null
      ip -o address | grep -o ${VIRTUAL_IP.host}`);
    return found.split('\n').filter(Boolean);
  }
}

/** Bare-metal hosts on a network that leads nowhere, with HAProxy in front of them, and an installation that has them. */
export class Lab {
  readonly hosts = new Map<string, LabHost>();

  private constructor(
    readonly site: Installation,
    readonly network: TestHost,
  ) {}

  static async start(size: number, { withApiInside = false } = {}) {
    const lab = new Lab(await Installation.create(), await TestHost.start(''));
    const { site, network, hosts } = lab;
    const kubelet = join(site.dir, 'kubelet.js');
    buildSync({
      entryPoints: [join(__dirname, '../stand-ins/control-plane/kubelet.ts')],
      outfile: kubelet,
      bundle: true,
      platform: 'node',
    });
    site.write('secrets/network.yaml', NETWORK_PLUGIN);
    const { publicKey } = newSshKey(join(site.dir, 'secrets/ssh-key'));

    await network.run(`ip link add lab up type bridge; ip address add ${GATEWAY}/24 dev lab`);
    for (let number = 1; number <= size; number++) {
      hosts.set(`host-${number}`, new LabHost(`10.77.0.${10 + number}`, publicKey, kubelet));
      await hosts.get(`host-${number}`)!.plugInto(network);
    }
    const servers = [...hosts].map(
      ([name, { address }]) => `server ${name} ${address}:6443 check check-ssl verify none inter 500 rise 1`,
    );
    const timeouts = ['timeout connect 2s', 'timeout client 1h', 'timeout server 1h'];
    const proxy = [
      'global',
      'maxconn 500',
      'listen api',
      `bind ${GATEWAY}:${LOAD_BALANCER.port}`,
      'option httpchk GET /readyz',
      ...timeouts,
      ...servers,
    ];
    network.set('/srv/haproxy.cfg', `${proxy.join('\n')}\n`);
    await network.run('haproxy -D -f /srv/haproxy.cfg >/dev/null 2>&1');

    const entries = [...hosts].map(([name, { address, hostKey }]) => ({
      name,
      address,
      hostKey,
      key: { secret: 'ssh-key' },
    }));
    site.configure({ metal: { type: 'ssh', timeout: '5s', watchInterval: '2s', hosts: entries } });
    await (withApiInside ? startApiIn : startApiBeside)(site, network);
    return lab;
  }

  kubectl(cluster: string, command: string, input?: string) {
    return kubectlIn(this.network, this.site, cluster, command, input);
  }

  /** How often `kubeadm init` has run, on all hosts together. */
  get inits() {
    return [...this.hosts.values()].flatMap((host) => host.get('/srv/kubeadm-runs')?.match(/init/g) ?? [])
      .length;
  }

  /** Those of a control-plane host's keys that are in a history, a log or a reply. */
  async leakedKeysOf(host: TestHost) {
    const recorded =
      (await this.site.everythingRecorded()) + JSON.stringify(await this.site.tenure.clusters.list());
    return ['ca.key', 'sa.key', 'front-proxy-ca.key', 'etcd/ca.key'].filter((file) => {
      const line = host.get(`/etc/kubernetes/pki/${file}`)!.split('\n')[5]!;
      // In base64, a text has one of three forms, depending on where it begins.
      const forms = [line, ...[0, 1, 2].map((skip) => btoa(line.slice(skip, skip + 45)))];
      return forms.some((form) => recorded.includes(form));
    });
  }

  async traces() {
    return (await Promise.all([...this.hosts.values()].map((host) => host.traces()))).flat();
  }

  async stop() {
    await this.site.close();
    await Promise.all([...this.hosts.values(), this.network].map((host) => host.stop()));
  }
}

/** The stand-in kubelet is Ready once it has this DaemonSet's pod. */
const NETWORK_PLUGIN = `apiVersion: apps/v1
kind: DaemonSet
metadata: { name: network, namespace: kube-system }
spec:
  selector: { matchLabels: { app: network } }
  template:
    metadata: { labels: { app: network } }
    spec:
      tolerations: [{ operator: Exists }]
      containers: [{ name: network, image: network:1 }]
`;

export function labCluster(name: string, spec: object) {
  const base = {
    distribution: 'kubeadm',
    version: NEWER,
    endpoint: LOAD_BALANCER,
    addons: [{ secret: 'network.yaml' }],
    // kubeadm chooses etcd's flags by this tag.
    clusterConfig: { etcd: { local: { imageTag: '3.4.16-0' } } },
  };
  return {
    apiVersion: 'tenure/v1',
    kind: 'Cluster',
    metadata: { name },
    spec: { ...base, ...spec },
  } as never;
}

/** A test host has no container runtime and no cgroups, which kubeadm's preflight checks would refuse. */
export function labMachine(cluster: string, role: string, spec: object = {}) {
  return {
    provider: 'metal',
    cluster,
    roles: [role],
    userData: '#!/bin/sh\necho {{version}} >/srv/version\n',
    node: { joinConfig: { skipPhases: ['preflight'] } },
    ...spec,
  };
}
