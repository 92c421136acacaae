// What a Proxmox cluster can do to a provider, and what the users of other tools have reported of that.
import { setTimeout as sleep } from 'node:timers/promises';
import { NoCapacity, PermanentError } from '../../providers';
import { serveAt } from '../simulation/substitutes/listener';
import { GIB } from '../stand-ins/proxmox/cluster';
import { addressOf, backUp } from '../stand-ins/proxmox/qemu';
import { serve } from '../stand-ins/proxmox/server';
import { eventually, gate, until } from '../support/waiting';
import { testAgainstPublishedSchema } from './rigs/proxmox';
import { drivenProxmox } from './rigs/proxmox-driver';

let pve: Awaited<ReturnType<typeof drivenProxmox>>;
beforeEach(async () => void (pve = await drivenProxmox()));
afterEach(() => pve.close());

const everything = () => true;
const dropped = () => undefined;

describe('a VM is not taken for gone', () => {
  test('by a node without a quorum, whose list is out of date', async () => {
    const instance = await pve.boot('vm', { nodes: ['pve1'] });
    pve.cluster.node('pve1').online = false;
    pve.cluster.vms.delete(Number(instance.id));
    await expect(pve.read(instance)).rejects.toThrow('no quorum');
    await expect(pve.driver.list()).rejects.toThrow('no quorum');
  });

  test('when the token may no longer see it, or any VM', async () => {
    const instance = await pve.boot('vm');
    pve.cluster.acl[`/vms/${instance.id}`] = [];
    await expect((await pve.open()).get(instance.uid, instance.id)).rejects.toThrow('needs VM.Audit');
    await expect(pve.destroy(instance)).rejects.toThrow('VM.Audit');
    pve.cluster.acl['/vms'] = [];
    await expect(pve.driver.list()).rejects.toThrow('lacks VM.Audit on /vms');
  });

  test('or for switched off, by a new process while its node is down', async () => {
    const { uid, id } = await pve.boot('vm', { nodes: ['pve2'] });
    pve.cluster.node('pve2').online = false;
    const driver = await pve.open();
    const [listed, ...others] = await driver.list();
    expect([listed, others]).toMatchObject([{ uid, id, state: 'stopped' }, []]);
    expect(listed!.poweredOff).toBeUndefined();
    await expect(driver.get(uid, id)).rejects.toThrow('pve2, which is offline');
  });

  test('when it has migrated, or is being restored from a backup', async () => {
    const instance = await pve.boot('vm', { nodes: ['pve2'] });
    const vm = Object.assign(pve.vm('vm'), { node: 'pve3' });
    expect(await pve.read(instance)).toMatchObject({ state: 'running', detail: 'running on pve3' });
    vm.config = { lock: 'create' };
    await expect(pve.read(instance)).rejects.toThrow('locked (create)');
  });

  test('when someone has replaced its notes, its tags, or both', async () => {
    const instance = await pve.boot('vm');
    const vm = pve.vm('vm');
    const { config } = vm;
    for (const edit of [{ description: 'Mine' }, { tags: 'blue' }] as object[]) {
      vm.config = { ...config, ...edit };
      expect(await (await pve.open()).list()).toMatchObject([
        { uid: instance.uid, name: 'vm', state: 'running' },
      ]);
    }
    vm.config = { ...config, description: 'Mine', tags: 'blue' };
    await expect(pve.read(instance)).rejects.toThrow('leaves it alone');
    expect(await pve.driver.list()).toEqual([]);
  });
});

describe('another node takes the calls', () => {
  test.each(['is down', 'has lost its quorum'])('if it is configured, and the first %s', async (fault) => {
    const { uid, id } = await pve.boot('vm', { nodes: ['pve2'] });
    const driver = await pve.open({ otherEndpoints: [(await pve.proxyTo('pve2')).url] });
    const account = await pve.driver.accountId();
    pve.cluster.node('pve1').online = false;
    if (fault === 'is down') pve.proxy.always(everything, dropped);
    expect([await driver.accountId(), await driver.get(uid, id)]).toMatchObject([
      account,
      { state: 'running' },
    ]);
  });

  test('if the first refuses every token, as it does without its cluster service, and until it has recovered', async () => {
    const other = await pve.proxyTo('pve2');
    const driver = await pve.open({ otherEndpoints: [other.url] });
    const refuses = () => ({ status: 401, body: '' });
    const recover = pve.proxy.always(everything, refuses);
    expect(await driver.list()).toEqual([]);
    other.always(everything, refuses);
    await expect(driver.list()).rejects.toThrow('refuses the token');
    recover();
    expect(await driver.list()).toEqual([]);
  });

  test('at the address that the cluster has given for it', async () => {
    pve.cluster.node('pve3').ip = '192.0.2.3';
    serveAt(`https://192.0.2.3:${new URL(pve.proxy.url).port}`, serve(pve.cluster, 'pve3'));
    const instance = await pve.boot('vm');
    pve.proxy.always(everything, dropped);
    await pve.destroy(instance);
    expect(await pve.traces('vm')).toEqual([]);
  });
});

describe('the diagnosis', () => {
  const diagnose = async (settings: object) => (await pve.open(settings)).diagnose!();

  test('finds an endpoint that would be of no use in an outage, and bears with a node that is down', async () => {
    const { endpoint } = (await pve.elsewhere()) as { endpoint: string };
    await expect(diagnose({ otherEndpoints: [endpoint] })).rejects.toThrow('different clusters');
    const other = await pve.proxyTo('pve2');
    other.always(everything, dropped);
    await expect(diagnose({ otherEndpoints: [other.url] })).rejects.toThrow(other.url);
    pve.cluster.node('pve2').online = false;
    expect(await diagnose({ otherEndpoints: [other.url] })).toMatch(/2 of 3 nodes online.*Cannot reach/);
  });

  test('finds an isoStorage that is none, also for a token that may do everything', async () => {
    pve.cluster.acl = { '/': Object.values(pve.cluster.acl).flat() };
    for (const isoStorage of ['typo', 'ceph']) {
      await expect(diagnose({ isoStorage })).rejects.toThrow(`The isoStorage ${isoStorage} does not exist`);
    }
    expect(await diagnose({ isoStorage: 'local' })).toContain('3 of 3 nodes online');
  });

  test('finds a resourcePool that is none, also for a token that may change every VM', async () => {
    await expect(diagnose({ resourcePool: 'typo' })).rejects.toThrow('lacks Pool.Audit on /pool/typo');
    pve.cluster.acl['/pool'] = ['Pool.Audit'];
    await expect(diagnose({ resourcePool: 'typo' })).rejects.toThrow('The resourcePool typo does not exist');
    expect(await diagnose({ resourcePool: 'kubernetes' })).toContain('3 of 3 nodes online');
  });
});

test.each(['legacy', 'qemu/100', '0100', '1e2'])(
  'the adoption of %s, which is no ID, finds no VM and can be undone',
  async (id) => {
    const { uid } = pve.request('legacy');
    const { config } = pve.addVm('legacy');
    const before = { ...config };
    expect([await pve.driver.discover!(id), await pve.driver.get(uid, id)]).toEqual([[], undefined]);
    await expect(pve.driver.adopt!({ id, uid, name: 'legacy' })).rejects.toBeInstanceOf(PermanentError);
    await pve.driver.release!(uid, id);
    expect(config).toEqual(before);
  },
);

test.each([
  [100, {}],
  [500, { startup: 'order=1,down=600' }],
])('a guest that takes %i seconds to shut down for a reboot comes back', async (shutdownSeconds, config) => {
  const instance = await pve.boot('slow');
  Object.assign(pve.vm('slow').config, config);
  pve.behave('slow', { shutdownSeconds });
  await pve.driver.reboot!(instance);
  expect([(await pve.read(instance)).state, await pve.boots('slow')]).toEqual(['running', 2]);
});

describe('a create', () => {
  test('that meets another process at one ID takes the next, and harms no VM', async () => {
    const drivers = await Promise.all([1, 2].map(() => pve.open({ vmIds: { from: 200, to: 201 } })));
    // Both UIDs lead to the ID 200.
    const requests = ['one', 'two'].map((name, index) =>
      pve.request(name, {}, { uid: `0000000${index}-0000-4000-8000-000000000000` }),
    );
    const ids = await Promise.all(
      drivers.map((driver, index) => eventually(() => driver.create(requests[index]!))),
    );
    expect(ids).toEqual(['one', 'two'].map((name) => String(pve.vm(name).id)));
    const [stray, ...others] = (await pve.driver.list()).filter(({ state }) => state === 'leftoverDisk');
    expect([stray, others]).toEqual([expect.anything(), []]);
    await pve.destroy(stray!);
    expect((await pve.driver.list()).map(({ state }) => state)).toEqual(['neverStarted', 'neverStarted']);
    await expect(drivers[0]!.create(pve.request('three'))).rejects.toThrow(
      'Every ID from 200 to 201 is taken',
    );
  });

  test('that is repeated by another process while the clone has no marks yet makes no second VM', async () => {
    const [copy, wanted] = [gate(), pve.request('slow')];
    pve.behave('slow', { holds: { 'first disk': copy.opened } });
    const first = pve.driver.create(wanted);
    await until(() => pve.cluster.vms.size === 2);
    const second = (await pve.open()).create(wanted);
    const before = pve.proxy.requests.length;
    await until(() => pve.proxy.requests.length > before + 30);
    copy.open();
    expect([await second, pve.cluster.vms.size]).toEqual([await first, 2]);
  });

  test('passes over nodes that are down or full, and says why when none is left', async () => {
    pve.cluster.node('pve2').online = false;
    pve.cluster.boot(pve.addVm('big', { config: { memory: String(250 * 1024) } }));
    await pve.create('first', { memory: '200Gi' });
    expect(pve.vm('first').node).toBe('pve3');
    const second = pve.request('second', { memory: '200Gi' });
    const error = await pve.driver.create(second).catch((thrown: Error) => thrown);
    expect(error).toBeInstanceOf(NoCapacity);
    expect(String(error)).toContain(
      'pve1 has 6144Mi of memory left, and it needs 204800Mi; pve2 is offline; pve3 has 57344Mi',
    );
    await (await pve.open({ memoryOvercommit: 2 })).create(second);
    expect(pve.vm('second').node).toBe('pve3');
  });

  test('waits for its only node, unless its pool can go elsewhere', async () => {
    pve.cluster.node('pve2').online = false;
    await expect(pve.create('vm', { nodes: ['pve2'] })).rejects.not.toBeInstanceOf(PermanentError);
    await expect(pve.create('vm', { nodes: ['pve2'] }, { hasAlternatives: true })).rejects.toBeInstanceOf(
      NoCapacity,
    );
  });

  test("from local storage uses its node's copy of the template, or else moves the clone there", async () => {
    pve.cluster.storage('tenure').shared = false;
    const copies = ['pve1', 'pve2'].map((node) => pve.addTemplate('local', { node, storage: 'local-lvm' }));
    await pve.boot('near', { template: 'local', nodes: ['pve2'], linkedClone: true });
    expect(pve.vm('near').config.scsi0).toContain(`base-${copies[1]!.id}-`);
    const far = await pve.boot('far', { template: 'local', nodes: ['pve3'] });
    expect(far.detail).toBe('running on pve3');
    await pve.destroy(far);
    expect(await pve.traces('far')).toEqual([]);
    await expect(pve.create('vm', { template: 'local', nodes: ['pve3'], linkedClone: true })).rejects.toThrow(
      "pve3 cannot reach the template's storage",
    );
  });

  test('that can never work is refused with its cause, before a VM is made', async () => {
    await pve.boot('machine');
    pve.addVm('plain');
    pve.addTemplate('thick', { storage: 'san' });
    for (const node of ['pve2', 'pve2']) pve.addTemplate('twice', { node });
    const vms = pve.cluster.vms.size;
    for (const [fields, words] of [
      [{ template: 'machine' }, 'never a source'],
      [{ template: 'plain' }, 'is no template'],
      [{ template: 'twice' }, 'Give an ID'],
      [{ diskSize: '1Gi' }, 'cannot shrink'],
      [{ template: 'thick', linkedClone: true }, 'Linked clone feature is not supported'],
    ] as const) {
      await expect(pve.create('vm', fields)).rejects.toMatchObject({
        reason: expect.any(String),
        message: expect.stringContaining(words),
      });
    }
    pve.cluster.acl['/storage/tenure'] = ['Datastore.Audit', 'Datastore.AllocateTemplate'];
    await expect(pve.create('vm')).rejects.toThrow('The token lacks Datastore.Allocate');
    expect(pve.cluster.vms.size).toBe(vms);
  });

  test('needs no more than a resource pool, and a local storage for its image', async () => {
    const { acl } = pve.cluster;
    const { '/vms': onVms, '/storage/tenure': forImages } = acl;
    Object.assign(acl, {
      '/pool/kubernetes': onVms,
      '/vms': ['VM.Audit'],
      '/vms/9000': ['VM.Audit', 'VM.Clone'],
    });
    Object.assign(acl, { '/storage/local': forImages, '/storage/tenure': [] });
    const driver = await pve.open({ resourcePool: 'kubernetes', region: 'north' });
    const wanted = pve.request('pooled', { nodes: ['pve2'] });
    const instance = (await driver.get(wanted.uid, await driver.create(wanted)))!;
    await driver.start(instance);
    expect([instance.providerId, pve.vm('pooled').config.ide2]).toEqual([
      `proxmox://north/${instance.id}`,
      expect.stringMatching(/^local:/),
    ]);
    expect(await driver.diagnose!()).toContain('3 of 3 nodes online');
    await pve.destroy(await pve.read(instance));
    expect(await pve.traces('pooled')).toEqual([]);
  });
});

test('a VM whose start has lost its answer does not count as never started when it is switched off', async () => {
  const instance = await pve.create('vm');
  void pve.proxy.once(
    ({ url }) => url.endsWith('/status/start'),
    (pass) => pass().then(dropped),
  );
  await expect(pve.driver.start(instance)).rejects.toThrow('Cannot reach');
  await until(async () => (await pve.read(instance)).state === 'running');
  await pve.stop('vm');
  expect(await pve.read(instance)).toMatchObject({ state: 'stopped', poweredOff: true });
});

test('a backup that catches a new VM only delays its first start, and a VM that is off is switched on again', async () => {
  const instance = await pve.create('vm');
  pve.vm('vm').config.lock = 'backup';
  expect([await pve.read(instance), ...(await pve.driver.list())]).toMatchObject(
    Array(2).fill({ state: 'neverStarted' }),
  );
  await expect(pve.driver.start(instance)).rejects.not.toBeInstanceOf(PermanentError);
  delete pve.vm('vm').config.lock;
  await pve.driver.start(instance);
  await pve.stop('vm');
  await pve.driver.powerOn!(await pve.read(instance));
  expect([(await pve.read(instance)).state, await pve.boots('vm')]).toEqual(['running', 2]);
});

test('a guest that is paused, hibernated or about to be started by HA is not shown as switched off', async () => {
  const instance = await pve.boot('vm');
  const vm = Object.assign(pve.vm('vm'), { isPaused: true });
  const seen = [await pve.read(instance)];
  Object.assign(vm, { isPaused: false, startedAt: undefined, ha: 'started' });
  seen.push(await pve.read(instance));
  pve.cluster.addVolume(vm.node, { volid: `ceph:vm-${vm.id}-state-suspend`, bytes: GIB, madeFor: 'vm' });
  Object.assign(vm, {
    ha: undefined,
    config: { ...vm.config, lock: 'suspended', vmstate: `ceph:vm-${vm.id}-state-suspend` },
  });
  seen.push(await pve.read(instance));
  expect(seen.map(({ state, poweredOff }) => [state, poweredOff])).toEqual(
    Array(3).fill(['stopped', undefined]),
  );
  await pve.destroy(seen[2]!);
  expect(await pve.traces('vm')).toEqual([]);
});

test("a copy of a machine's VM is nobody's, and one that was made a template is left alone", async () => {
  const instance = await pve.boot('vm');
  const { description, tags } = pve.vm('vm').config;
  const copy = pve.addVm('copy', { config: { description: description!, tags: tags! } });
  expect((await pve.driver.list()).map(({ id }) => id)).toEqual([instance.id]);
  expect((await pve.driver.discover!(String(copy.id)))[0]).toMatchObject({
    state: 'stopped',
    owner: undefined,
  });
  pve.vm('vm').config.template = '1';
  await expect(pve.destroy(instance)).rejects.toThrow('is a template now');
});

describe('a destroy', () => {
  function snapshot(name: string, more = {}) {
    const vm = pve.vm(name);
    const vmstate = `ceph:vm-${vm.id}-state-before`;
    pve.cluster.addVolume(vm.node, { volid: vmstate, bytes: GIB, madeFor: name });
    vm.snapshots = { before: { ...vm.config, ...more, vmstate } };
  }

  test('does nothing if the VM has started since it was seen switched off', async () => {
    const fresh = await pve.create('vm');
    await pve.driver.start(fresh);
    await pve.stop('vm');
    const off = await pve.read(fresh);
    pve.cluster.boot(pve.vm('vm'));
    for (const stale of [fresh, off]) await pve.destroy(stale);
    expect((await pve.read(fresh)).state).toBe('running');
  });

  test('spares a VM that was restored from a backup since it was listed, which the next list then shows', async () => {
    await pve.boot('vm');
    const [listed] = await pve.driver.list();
    const restore = backUp(pve.cluster, pve.vm('vm'));
    await pve.remove('vm');
    restore();
    pve.cluster.boot(pve.vm('vm'));
    await expect(pve.destroy(listed!)).rejects.toThrow('restored from a backup');
    expect(await pve.driver.list()).toMatchObject([{ state: 'running', mayBeRestored: true }]);
  });

  test.each(['disk-0', 'state-before', 'cloudinit'])(
    'keeps a VM with a snapshot for as long as its %s cannot be freed',
    async (ending) => {
      const instance = await pve.create('vm');
      snapshot('vm');
      pve.cluster.volume('pve1', `ceph:vm-${instance.id}-${ending}`)!.madeFor = 'vm-busy';
      const behaviour = pve.behave('vm-busy', { hasBusyDisks: true });
      for (let tries = 0; tries < 2; tries++) {
        await expect(pve.destroy(await pve.read(instance))).rejects.toThrow(`${ending} is still in use`);
      }
      behaviour.hasBusyDisks = false;
      await pve.destroy(await pve.read(instance));
      expect(await pve.traces('vm')).toEqual([]);
    },
  );

  test('does not take a disk for freed because the token may not see it', async () => {
    const instance = await pve.boot('vm');
    pve.behave('vm', { hasBusyDisks: true });
    pve.cluster.acl['/storage/ceph'] = ['Datastore.AllocateSpace'];
    await expect(pve.destroy(instance)).rejects.toThrow('lacks Datastore.Audit on /storage/ceph');
    expect(pve.vm('vm')).toBeDefined();
  });

  test("does not have Proxmox rewrite a workload's qcow2 file that is in a snapshot", async () => {
    const instance = await pve.boot('vm');
    snapshot('vm', { scsi1: 'local:9999/vm-9999-pvc-1.qcow2,size=1G' });
    await expect(pve.destroy(instance)).rejects.toThrow(`qm delsnapshot ${instance.id} before`);
    expect(pve.vm('vm').snapshots).toHaveProperty('before');
  });

  test('gets past snapshots, a disk that is missing, and an HA entry in error', async () => {
    const instances = [await pve.boot('vm-1'), await pve.boot('vm-2'), await pve.boot('vm-3')];
    snapshot('vm-1', { scsi1: 'ceph:vm-9999-pvc-deleted,size=1G' });
    pve.cluster.free('pve1', `ceph:vm-${instances[1]!.id}-disk-0`);
    Object.assign(pve.vm('vm-3'), { ha: 'error', startedAt: undefined });
    for (const instance of instances) await pve.destroy(await pve.read(instance));
    expect(await pve.traces('vm')).toEqual([]);
  });

  test('can be cut off at any call, and then still leaves nothing but the volumes of workloads', async () => {
    for (let calls = 1, wasCut = true; wasCut; calls++) {
      const instance = await pve.boot('vm');
      const exists = await pve.attachVolume('vm');
      snapshot('vm');
      let count = 0;
      const end = pve.proxy.always(
        ({ method }) => method !== 'GET' && ++count === calls,
        (pass) => pass().then(dropped),
      );
      await pve.destroy(instance).catch(dropped).finally(end);
      // A destroy can get past a lost answer, so its outcome does not show whether there are more calls.
      wasCut = count >= calls;
      await eventually(async () => {
        for (const left of await pve.driver.list()) await pve.destroy(left);
        expect(await pve.traces('vm')).toEqual([]);
      });
      expect([calls, await exists(), wasCut || calls > 9]).toEqual([calls, true, true]);
    }
  });
});

test('a list takes as many calls for 18 VMs as for 6, and a new process has every address in its first', async () => {
  const callsWith = async (count: number) => {
    const more = Array.from(
      { length: count + 1 - pve.cluster.vms.size },
      (_, index) => `vm-${count}-${index}`,
    );
    await Promise.all(
      more.map(async (name) => pve.driver.start(await pve.create(name, { linkedClone: true }))),
    );
    await sleep(70_000);
    const driver = await pve.open();
    const first = await driver.list();
    expect(first.map(({ addresses }) => addresses)).toEqual(
      first.map(({ name }) => [addressOf(pve.vm(name))]),
    );
    // By now, each address is due to be read again.
    await sleep(310_000);
    const before = pve.proxy.requests.length;
    expect(await driver.list()).toHaveLength(count);
    await sleep(10_000);
    return pve.proxy.requests.length - before;
  };
  expect(await callsWith(6)).toBe(await callsWith(18));
});

testAgainstPublishedSchema();
