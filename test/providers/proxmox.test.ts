import { macOf } from '../../providers';
import { GIB } from '../stand-ins/proxmox/cluster';
import { addressOf, backUp } from '../stand-ins/proxmox/qemu';
import { poolManifest } from '../support/pools';
import { eventually, gate, until } from '../support/waiting';
import { fileIn, proxmoxRig, testAgainstPublishedSchema } from './rigs/proxmox';
import { platformScenarios } from './scenarios';

const { rig, site, spec } = platformScenarios(proxmoxRig, {
  holds: true,
  uniqueNames: false,
  lags: false,
  leaksDisks: true,
});

const waitsFor = (words: string) => ({ waitingFor: expect.stringContaining(words) });

test("every field reaches the VM, and its address is that of its NIC's lease", async () => {
  const net1 = 'e1000=BC:24:11:00:00:02,bridge=vmbr0';
  const inherited = {
    protection: '1',
    balloon: '2048',
    vcpus: '2',
    sockets: '2',
    agent: '0',
    tags: 'k8s',
    net1,
    net2: net1,
  };
  rig().addTemplate('awkward', { config: inherited });
  const networks = [{ bridge: 'vmbr1', vlan: 42, mtu: 9000, firewall: true }, { bridge: 'vmbr0' }];
  const fields = {
    template: 'awkward',
    nodes: ['pve3'],
    storage: 'san',
    cpu: 1,
    memory: '1Gi',
    diskSize: '20Gi',
    networks,
  };
  const machine = await site().running('full', spec(fields));
  const vm = rig().vm('full');
  expect(machine.status).toMatchObject({ instanceId: String(vm.id), addresses: [addressOf(vm)] });
  expect(vm.node).toBe('pve3');
  expect(vm.config).toMatchObject({
    ...{
      cores: '1',
      sockets: '1',
      memory: '1024',
      balloon: '1024',
      agent: '1',
      onboot: '1',
      protection: '0',
    },
    net0: expect.stringMatching(/^virtio=\S+,bridge=vmbr1,tag=42,mtu=9000,firewall=1$/),
    net1: expect.stringMatching(/^virtio=\S+,bridge=vmbr0$/),
    scsi0: `san:vm-${vm.id}-disk-0,size=20G`,
    ide2: expect.stringMatching(/^tenure:iso\/tenure_.*_full\.iso,media=cdrom$/),
    tags: expect.stringMatching(/^k8s;tenure_/),
  });
  expect([vm.config.vcpus, vm.config.net2]).toEqual([undefined, undefined]);
  await site().deleted(machine);
  expect(await rig().traces('full')).toEqual([]);
});

test("a linked clone shares its template's disk, which outlasts it", async () => {
  const before = await rig().traces('debian');
  const machine = await site().running('linked', spec({ template: 9000, linkedClone: true }));
  expect(rig().vm('linked').config.scsi0).toContain('ceph:base-9000-disk-0/');
  await site().deleted(machine);
  expect([await rig().traces('linked'), await rig().traces('debian')]).toEqual([[], before]);
});

test('a static address reaches the guest, which then needs no agent', async () => {
  const range = { ranges: ['192.0.2.10-192.0.2.20'], prefix: 24, gateway: '192.0.2.1' };
  await site().tenure.addressPools.put({
    apiVersion: 'tenure/v1',
    kind: 'AddressPool',
    metadata: { name: 'lan' },
    spec: range,
  } as never);
  const { metadata, status } = await site().running(
    'fixed',
    spec(rig().neverUp('fixed'), { addressPool: 'lan' }),
  );
  const mac = macOf(metadata.uid);
  expect([status.addresses, rig().vm('fixed').config.net0]).toEqual([
    ['192.0.2.10'],
    `virtio=${mac},bridge=vmbr0`,
  ]);
  expect(JSON.parse(fileIn(rig().imageOf('fixed'), 'network-config')).ethernets.primary).toMatchObject({
    match: { macaddress: mac },
    addresses: ['192.0.2.10/24'],
  });
});

test('a clone that fails after its answer, and a resize that times out, are tried again', async () => {
  const failures = {
    qmclone: ["can't lock file '/var/lock/pve-manager/pve-storage-ceph' - got timeout"],
    resize: ["command '/usr/bin/qemu-img resize' failed: got timeout"],
  };
  rig().behave('unlucky', { failures });
  const machine = await site().running('unlucky', spec({ diskSize: '10Gi' }));
  expect([failures, await rig().boots('unlucky')]).toEqual([{ qmclone: [], resize: [] }, 1]);
  expect(rig().vm('unlucky').config.scsi0).toContain('size=10G');
  await site().deleted(machine);
  expect(await rig().traces('unlucky')).toEqual([]);
});

test.each(['first disk', 'qmclone'])(
  'a delete during a clone, at its %s, waits for it and leaves nothing',
  async (stage) => {
    const [name, copy] = [`hasty-${stage.length}`, gate()];
    rig().behave(name, { holds: { [stage]: copy.opened } });
    const machine = await site().create(name, spec());
    await until(() => [...rig().cluster.vms.values()].some(({ config }) => config.lock === 'clone'));
    await site().shows(await site().delete(machine), { phase: 'Deleting', ...waitsFor('locked (clone)') });
    copy.open();
    await site().reaches(machine, 'Deleted');
    expect([await rig().traces(name), await rig().boots(name)]).toEqual([[], 0]);
  },
);

test('a process that is killed during a clone has its successor set that VM up', async () => {
  const copy = gate();
  rig().behave('orphaned', { holds: { qmclone: copy.opened } });
  const machine = await site().create('orphaned', spec({ cpu: 8 }, { userData: '#!/bin/sh\n' }));
  await until(() => rig().vm('orphaned'));
  await site().restart('SIGKILL', copy.open);
  await site().reaches(machine, 'Running');
  expect(rig().proxy.requests.filter((each) => rig().isCreate(each, 'orphaned'))).toHaveLength(1);
  expect(rig().vm('orphaned').config).toMatchObject({
    cores: '8',
    ide2: expect.stringContaining('orphaned.iso'),
  });
});

test.each([
  ['memory', { memory: '300Gi' }, {}],
  [
    'disk',
    {},
    { failures: { qmclone: ["zfs error: cannot create 'rpool/data/vm-1-disk-0': out of space"] } },
  ],
  ['ram', {}, { qemuSays: "kvm: cannot set up guest memory 'pc.ram': Cannot allocate memory" }],
])('a lack of %s is no capacity, and leaves nothing', async (what, fields, behaviour) => {
  rig().behave(`short-${what}`, behaviour);
  await site().shows(await site().create(`short-${what}`, spec(fields)), {
    phase: 'Failed',
    failure: { cause: 'NoCapacity' },
  });
  expect(await rig().traces(`short-${what}`)).toEqual([]);
});

test("a VM that QEMU refuses fails its machine with the cause from the task's log", async () => {
  rig().behave('refused', { qemuSays: "kvm: warning: host doesn't support requested feature: avx512f" });
  await site().shows(await site().create('refused', spec()), {
    phase: 'Failed',
    failure: { reason: 'ProviderRejected', message: expect.stringContaining('avx512f') },
  });
});

test('a VM under HA is stopped through HA, and takes its HA entry along', async () => {
  const machine = await site().running('available', spec());
  rig().vm('available').ha = 'started';
  await site().deleted(machine);
  expect([await rig().traces('available'), await rig().boots('available')]).toEqual([[], 1]);
});

test.each([
  ['protection', '1', 'qm set'],
  ['lock', 'backup', 'locked (backup)'],
])('a VM with %s: %s runs on until that is gone, even with force', async (key, value, words) => {
  const machine = await site().running(key, spec());
  const vm = rig().vm(key);
  vm.config[key] = value;
  await site().shows(await site().delete(machine, { force: true }), waitsFor(words));
  expect(vm.startedAt).toBeDefined();
  delete vm.config[key];
  await site().reaches(machine, 'Deleted');
  expect(await rig().traces(key)).toEqual([]);
});

test('a VM on a node that is down is not gone, and is followed to the node where it turns up', async () => {
  const machine = await site().running('stranded', spec({ nodes: ['pve2'] }));
  const node = rig().cluster.node('pve2');
  node.online = false;
  try {
    await site().shows(machine, { phase: 'Running', instanceState: 'stopped' });
    await site().shows(await site().delete(machine), {
      phase: 'Deleting',
      ...waitsFor('pve2, which is offline'),
    });
    rig().vm('stranded').node = 'pve3';
    await site().reaches(machine, 'Deleted');
    expect(await rig().traces('stranded')).toEqual([]);
  } finally {
    node.online = true;
  }
});

test('a VM that has taken the ID of a deleted one is left alone, even under the same name', async () => {
  const machine = await site().running('twin', spec());
  const { id } = rig().vm('twin');
  await rig().remove('twin');
  const successor = rig().addVm('twin', { id });
  rig().cluster.boot(successor);
  await site().shows(machine, { phase: 'Failed', failure: { reason: 'InstanceGone' } });
  await site().deleted(machine);
  expect(await rig().traces('twin')).toEqual([`VM ${id}`, `ceph:vm-${id}-disk-0`, `ceph:vm-${id}-cloudinit`]);
  expect(successor.startedAt).toBeDefined();
});

test("a deleted machine's backup that is restored under its ID is an orphan, and stays until that is deleted", async () => {
  const machine = await site().running('mourned', spec());
  const instanceId = machine.status.instanceId!;
  const restore = backUp(rig().cluster, rig().vm('mourned'));
  await site().deleted(machine);
  restore();
  await eventually(async () =>
    expect(await site().tenure.orphans.list()).toMatchObject([{ instanceId, name: 'mourned' }]),
  );
  expect(await rig().traces('mourned')).toEqual([`VM ${instanceId}`, `ceph:vm-${instanceId}-disk-0`]);
  await site().tenure.orphans.delete('cloud', instanceId);
  await eventually(async () => expect(await rig().traces('mourned')).toEqual([]));
});

test('a VM is adopted and let go of with its notes and tags as they were, and is destroyed when it is adopted again', async () => {
  const vm = rig().addVm('legacy', { config: { description: '# Ask the DBAs', tags: 'db' } });
  rig().cluster.boot(vm);
  const before = { ...vm.config };
  const adopt = () => site().running('legacy', { provider: 'cloud', adopt: { instanceId: String(vm.id) } });
  const machine = await adopt();
  expect(machine.status.addresses).toEqual([addressOf(vm)]);
  await site().deleted(machine, { keep: true });
  expect([vm.config, await rig().boots('legacy')]).toEqual([before, 1]);
  await site().deleted(await adopt());
  expect(await rig().traces('legacy')).toEqual([]);
});

test("a pool's machines get IDs of their own, and spread over the nodes by their room", async () => {
  for (const node of rig().cluster.nodes) node.memory = 1_000 * GIB;
  const template = spec({ memory: '100Gi' });
  const pool = await site().tenure.pools.put(poolManifest('spread', { replicas: 9, template }));
  await until(async () => (await site().tenure.pools.get('spread')).status.ready === 9);
  const nodes = [...rig().cluster.vms.values()]
    .filter(({ config }) => config.name!.startsWith('spread'))
    .map(({ node }) => node);
  expect(nodes.sort().join(' ')).toBe('pve1 pve1 pve1 pve2 pve2 pve2 pve3 pve3 pve3');
  await site().tenure.pools.delete(pool.metadata.name);
  await eventually(async () => expect(await rig().traces('spread')).toEqual([]));
});

test('tenure doctor names each privilege that is missing', async () => {
  const { cluster } = rig();
  const { acl } = cluster;
  const without = (path: string, name: string) => ({ [path]: acl[path]!.filter((each) => each !== name) });
  cluster.acl = {
    ...acl,
    '/': [],
    ...without('/vms', 'VM.PowerMgmt'),
    ...without('/storage/tenure', 'Datastore.Allocate'),
  };
  const { status, stdout } = await site()
    .cli('doctor')
    .finally(() => (cluster.acl = acl));
  expect(status).toBe(1);
  expect(stdout).toContain(
    'lacks Sys.Audit on /; Sys.Audit on /nodes; VM.PowerMgmt on /vms; Datastore.Allocate on /storage/tenure.',
  );
});

testAgainstPublishedSchema();
