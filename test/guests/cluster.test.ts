// The tutorial, on real VMs with real cloud-init, kubeadm, kubelet, containerd, etcd and kube-vip.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseAllDocuments } from 'yaml';
import { Hypervisor, LIBVIRT_MISSING } from '../support/hypervisor';
import { Installation, ROOT } from '../support/installation';
import { KUBERNETES_MISSING } from '../support/kubernetes';
import { kubectlIn, NEWER, OLDER, startApiBeside, startWorkerIn } from '../support/lab';
import { describeUnlessMissing } from '../support/needs';
import * as waiting from '../support/waiting';
import { PROBE_PATCHES, SLOW_CLUSTER_CONFIG, SLOW_JOIN_CONFIG } from './emulation';
import { guestImage } from './image';

const TIMEOUT_MS = 30 * 60_000;
jest.setTimeout(TIMEOUT_MS);
const eventually = <T>(attempt: () => T | Promise<T>) => waiting.eventually(attempt, TIMEOUT_MS / 3);

const USER_DATA = `#cloud-config\n${JSON.stringify({
  write_files: PROBE_PATCHES,
  // The image's own configuration of the network is removed, so that only the add-on makes a Node Ready.
  runcmd: ['rm /etc/systemd/system/kubelet.service.d/network.conf', 'systemctl daemon-reload'],
})}\n`;

const NETWORK_PLUGIN = `apiVersion: apps/v1
kind: DaemonSet
metadata: { name: network, namespace: kube-system }
spec:
  selector: { matchLabels: { app: network } }
  template:
    metadata: { labels: { app: network } }
    spec:
      hostNetwork: true
      tolerations: [{ operator: Exists }]
      containers:
        - name: install
          image: registry.k8s.io/pause:3.10.1
          command: [sh, -c, 'cp /host/opt/ptp.conflist /host/net.d/ && exec sleep infinity']
          volumeMounts: [{ name: opt, mountPath: /host/opt }, { name: cni, mountPath: /host/net.d }]
      volumes:
        - { name: opt, hostPath: { path: /opt } }
        - { name: cni, hostPath: { path: /etc/cni/net.d, type: DirectoryOrCreate } }
`;

/** The example, cut down to what two cores can emulate: one machine in each pool, with long timeouts and leases. */
function emulated(example: string) {
  const [cluster, ...pools] = parseAllDocuments(example);
  cluster!.setIn(['spec', 'clusterConfig'], SLOW_CLUSTER_CONFIG);
  cluster!.setIn(['spec', 'kubeVip'], {
    env: { vip_leaseduration: 120, vip_renewdeadline: 100, vip_retryperiod: 10 },
  });
  // kubeadm's join gives up if the API server takes 10 s to answer, so the worker node leaves it most of the cores.
  pools.at(-1)!.setIn(['spec', 'template', 'instance', 'cpu'], 1);
  for (const pool of pools) {
    pool.setIn(['spec', 'replicas'], 1);
    // Copying an image would take the cores from an emulated control plane.
    pool.setIn(['spec', 'template', 'instance', 'linkedClone'], true);
    pool.setIn(['spec', 'template', 'userData'], USER_DATA);
    pool.setIn(['spec', 'template', 'timeouts'], { create: '25m' });
    pool.setIn(['spec', 'template', 'node'], { joinConfig: SLOW_JOIN_CONFIG });
  }
  return [cluster, ...pools].map(String).join('');
}

describeUnlessMissing(LIBVIRT_MISSING || KUBERNETES_MISSING, 'the tutorial, on emulated guests', () => {
  let hypervisor: Hypervisor;
  let site: Installation;
  const example = emulated(readFileSync(join(ROOT, 'examples/cluster/demo.yaml'), 'utf8'));

  const kubectl = (command: string) => eventually(() => kubectlIn(hypervisor, site, 'demo', command));
  const versions = () => kubectl('get nodes -o jsonpath={.items[*].status.nodeInfo.kubeletVersion}');

  async function tenure(command: string) {
    const { status, stdout, stderr } = await site.cli(...command.split(' '));
    if (status !== 0) throw new Error(`tenure ${command}:\n${stdout}${stderr}`);
    return stdout;
  }

  function apply(version: string) {
    site.write('demo.yaml', example.replace(/version: v\S+/, `version: ${version}`));
    return tenure('apply -f demo.yaml --wait');
  }

  /** Returns the name of the Node on which the application runs. */
  const appIsRunning = () =>
    eventually(async () => {
      const [phase, node] = (
        await kubectl('get pods -l app=hello -o jsonpath={.items[*].status.phase},{.items[*].spec.nodeName}')
      ).split(',');
      expect(phase).toBe('Running');
      return node;
    });

  beforeAll(async () => {
    const images = { [OLDER]: await guestImage(OLDER), [NEWER]: await guestImage(NEWER) };
    [hypervisor, site] = await Promise.all([Hypervisor.start(), Installation.create()]);
    for (const [version, image] of Object.entries(images)) {
      await hypervisor.addImage(`kubernetes-${version}.qcow2`, image);
    }
    site.write('secrets/network-plugin.yaml', NETWORK_PLUGIN);
    site.configure({ lab: { type: 'libvirt', uri: hypervisor.uri } });
    await startApiBeside(site, hypervisor);
    await startWorkerIn(site, hypervisor);
  });
  afterAll(async () => {
    await site?.close();
    await hypervisor?.stop();
  });

  let firstNode: string | undefined;

  test('one file founds a cluster, which runs a pod', async () => {
    const applying = apply(OLDER);
    // The wait uses the library, because a command for each attempt would take much of a core from the guest.
    await eventually(() => site.tenure.clusters.kubeconfig('demo'));
    site.write('demo.kubeconfig', await tenure('get kubeconfig demo --ttl 2h'));
    // The guests have no CoreDNS program, and its pods would only be restarted again and again.
    await kubectl('-n kube-system scale deployment coredns --replicas 0');
    expect(await applying).toContain(`cluster/demo runs ${OLDER}`);
    expect(await versions()).toBe(`${OLDER} ${OLDER}`);
    await kubectl('create deployment hello --image registry.k8s.io/pause:3.10.1');
    expect((firstNode = await appIsRunning())).toMatch(/^workers-/);
  });

  test('each kubelet gets a certificate that Tenure has approved, and serves', async () => {
    const machines = await site.tenure.machines.list({ cluster: 'demo' });
    expect(machines).not.toEqual([]);
    for (const { metadata } of machines) {
      await eventually(async () => {
        const { items } = JSON.parse(await kubectl('get certificatesigningrequests -o json'));
        expect(items).toContainEqual(
          expect.objectContaining({
            spec: expect.objectContaining({
              signerName: 'kubernetes.io/kubelet-serving',
              username: `system:node:${metadata.name}`,
            }),
            status: {
              certificate: expect.any(String),
              conditions: [expect.objectContaining({ reason: 'TenureApproved' })],
            },
          }),
        );
      });
      expect(await kubectl(`get --raw /api/v1/nodes/${metadata.name}/proxy/healthz`)).toBe('ok');
    }
  });

  test("no key is in an instance's user data or on its console", async () => {
    const [server] = await site.tenure.machines.list({ pool: 'control-plane' });
    const files = hypervisor.traces(server!.metadata.name).filter((file) => /\.(seed\.iso|log)$/.test(file));
    const text = files.map((file) => hypervisor.get(file)).join('\n');
    const decoded = [...text.matchAll(/\n\n([A-Za-z0-9+/=\n]{100,})/g)]
      .map(([, base64]) => String(Buffer.from(base64!, 'base64')))
      .join();
    expect(decoded).toContain('kubeadm init');
    expect(text + decoded).not.toContain('PRIVATE KEY');
  });

  test('one changed line upgrades it, and the pod moves to a new Node', async () => {
    expect(await apply(NEWER)).toContain(`cluster/demo runs ${NEWER}`);
    expect(await versions()).toBe(`${NEWER} ${NEWER}`);
    expect(JSON.parse(await kubectl('get --raw /version')).gitVersion).toBe(NEWER);
    expect(await kubectl('-n kube-system get daemonset kube-proxy -o jsonpath={..image}')).toContain(NEWER);
    expect(await appIsRunning()).not.toBe(firstNode);
    expect(await tenure('describe cluster demo')).toMatch(new RegExp(`Snapshot: .*${OLDER}\\.db`));
  });

  test('its delete leaves nothing', async () => {
    await tenure('delete cluster demo --yes --wait');
    expect(await hypervisor.virsh('list --all --name')).toBe('');
    expect(await hypervisor.virsh('vol-list default')).not.toMatch(/control-plane|workers/);
    const deleted = await site.tenure.machines.list({ phase: 'Deleted' });
    expect(deleted.flatMap(({ status }) => status.leftovers)).toEqual([]);
    // A machine that has failed or was healed makes one more, and its line says why.
    const fates = deleted.map(({ metadata, status: { version, deletionReason, failure } }) =>
      [`${metadata.name} (${version}):`, deletionReason, failure?.reason, failure?.message, failure?.log]
        .filter(Boolean)
        .join(' '),
    );
    if (fates.length !== 4) {
      throw new Error(`Four machines were to be deleted, not these:\n${fates.join('\n')}`);
    }
  });
});
