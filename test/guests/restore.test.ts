// A restore on real VMs, with real cloud-init, kubeadm, kubelet, containerd, etcd and kube-vip. One VM runs at a time.
import { Hypervisor, LIBVIRT_MISSING } from '../support/hypervisor';
import { Installation } from '../support/installation';
import { succeeds } from '../support/keys';
import { KUBERNETES_MISSING } from '../support/kubernetes';
import { kubectlIn, labCluster, NEWER, startApiBeside, startWorkerIn } from '../support/lab';
import { describeUnlessMissing } from '../support/needs';
import { poolManifest } from '../support/pools';
import * as waiting from '../support/waiting';
import { PROBE_PATCHES, SLOW_CLUSTER_CONFIG, SLOW_JOIN_CONFIG } from './emulation';
import { guestImage } from './image';

const TIMEOUT_MS = 45 * 60_000;
jest.setTimeout(TIMEOUT_MS);
const eventually = <T>(attempt: () => T | Promise<T>) => waiting.eventually(attempt, TIMEOUT_MS / 2);

describeUnlessMissing(LIBVIRT_MISSING || KUBERNETES_MISSING, 'a cluster on emulated guests', () => {
  let hypervisor: Hypervisor;
  let site: Installation;
  const kubectl = (command: string) => eventually(() => kubectlIn(hypervisor, site, 'prod', command));

  beforeAll(async () => {
    const image = await guestImage(NEWER);
    [hypervisor, site] = await Promise.all([Hypervisor.start(), Installation.create()]);
    await hypervisor.addImage('kubernetes.qcow2', image);
    site.configure({ lab: { type: 'libvirt', uri: hypervisor.uri } });
    await startApiBeside(site, hypervisor);
    await startWorkerIn(site, hypervisor);
  });
  afterAll(async () => {
    await site?.close();
    await hypervisor?.stop();
  });

  test('is restored with its data after its only control-plane VM has been destroyed', async () => {
    const { clusters, pools } = site.tenure;
    const cluster = {
      endpoint: { host: '192.168.122.5', virtualIp: true },
      kubeVip: { env: { vip_leaseduration: 120, vip_renewdeadline: 100, vip_retryperiod: 10 } },
      // The guests have no CoreDNS program, and their image brings its own configuration of the network.
      clusterConfig: { ...SLOW_CLUSTER_CONFIG, dns: { disabled: true } },
      addons: undefined,
    };
    const template = {
      provider: 'lab',
      cluster: 'prod',
      roles: ['control-plane'],
      instance: { image: 'kubernetes.qcow2', cpu: 2, memory: '2Gi', linkedClone: true },
      userData: `#cloud-config\n${JSON.stringify({ write_files: PROBE_PATCHES })}\n`,
      timeouts: { create: '20m' },
      node: { joinConfig: SLOW_JOIN_CONFIG },
    };
    await clusters.put(labCluster('prod', cluster));
    await pools.put(poolManifest('control', { replicas: 1, template }));
    await pools.waitUntilSettled('control');
    await clusters.waitUntilCurrent('prod');
    const write = (name: string) => kubectl(`annotate namespace default ${name}=written --overwrite`);
    await write('before');
    await eventually(() => clusters.snapshot('prod'));
    await write('after');

    const { name } = (await site.listed(1, { pool: 'control' }))[0]!.metadata;
    await hypervisor.virsh(`destroy ${name}; undefine ${name}`);
    expect(await succeeds(site, 'restore', 'cluster', 'prod', '--yes', '--wait')).toContain(
      'cluster/prod restored',
    );

    const next = (await site.listed(1, { pool: 'control' }))[0]!.metadata.name;
    const { metadata } = JSON.parse(await kubectl('get namespace default -o json'));
    expect(metadata.annotations).toEqual({ before: 'written' });
    await kubectl(`wait node ${next} --for condition=Ready`);
    expect([await kubectl('get nodes -o name'), hypervisor.traces(name)]).toEqual([`node/${next}`, []]);
  });
});
