import { CLAIM, PATHS } from '../stand-ins/kubevirt/controllers';
import { json } from '../support/fault-proxy';
import { KUBERNETES_MISSING } from '../support/kubernetes';
import { describeUnlessMissing } from '../support/needs';
import { until } from '../support/waiting';
import { kubevirtRig } from './rigs/kubevirt';
import { platformScenarios } from './scenarios';

describeUnlessMissing(KUBERNETES_MISSING, 'kubevirt', () => {
  const { rig, site, spec, open, request } = platformScenarios(() => kubevirtRig('kubevirt'), {
    holds: true,
    uniqueNames: true,
    lags: false,
    leaksDisks: true,
  });

  test('every field reaches the VM, whose image may be a claim', async () => {
    await rig().cluster.create(PATHS.claims, { metadata: { name: 'golden' }, spec: CLAIM });
    const fields = {
      image: 'vms/golden',
      cpu: 6,
      memory: '8Gi',
      diskSize: '20Gi',
      storageClass: 'fast',
      disks: [{ size: '1Ti', storageClass: 'big' }],
      efi: true,
    };
    await (await open()).create(request('full', fields));
    expect((await rig().vm('full')).spec).toMatchObject({
      dataVolumeTemplates: [
        {
          spec: {
            source: { pvc: { namespace: 'vms', name: 'golden' } },
            storage: { storageClassName: 'fast', resources: { requests: { storage: '20480Mi' } } },
          },
        },
        { spec: { source: { blank: {} }, storage: { storageClassName: 'big' } } },
      ],
      template: {
        spec: {
          domain: { cpu: { cores: 6 }, memory: { guest: '8192Mi' }, firmware: { bootloader: { efi: {} } } },
        },
      },
    });
  });

  test("a machine's claim is no source, also one that was attached to it or that a DataSource names", async () => {
    const { cluster } = rig();
    const provider = await open();
    const owned = request('owned');
    await provider.create(owned);
    const disk = `owned-${owned.uid.slice(0, 8)}-disk-0`;
    await until(() => cluster.find(`${PATHS.claims}/${disk}`));
    await cluster.create(PATHS.claims, { metadata: { name: 'attached' }, spec: CLAIM });
    const { volumes } = (await rig().vm('owned')).spec.template.spec;
    volumes.unshift({ name: 'attached', persistentVolumeClaim: { claimName: 'attached' } });
    await cluster.patch(`${PATHS.vms}/owned`, { spec: { template: { spec: { volumes } } } });
    await cluster.create('/apis/cdi.kubevirt.io/v1beta1/namespaces/vms/datasources', {
      apiVersion: 'cdi.kubevirt.io/v1beta1',
      kind: 'DataSource',
      metadata: { name: 'detour' },
      spec: { source: { pvc: { namespace: 'vms', name: disk } } },
    });
    for (const image of [disk, `vms/${disk}`, 'attached', 'detour']) {
      await expect(provider.create(request('thief', { image }))).rejects.toThrow('never a source');
    }
    expect(await rig().traces('thief')).toEqual([]);
    await rig().remove('owned');
    await until(async () => (await rig().vm('owned')) === undefined);
  });

  test('a node is bridged to the pod network, since behind masquerade all would have one address', async () => {
    await (await open()).create({ ...request('bridged'), role: 'worker' });
    const [only] = (await rig().vm('bridged')).spec.template.spec.domain.devices.interfaces;
    expect(Object.keys(only)).toEqual(expect.arrayContaining(['bridge']));
    expect(only).not.toHaveProperty('masquerade');
  });

  test('a VM that is off shows its static address, also one of an earlier release', async () => {
    const provider = await open();
    const staticAddress = { address: '10.0.0.12', prefix: 24 };
    const id = await provider.create({ ...request('fixed', { networks: ['no-dhcp'] }), staticAddress });
    await provider.create(request('dynamic'));
    expect(await provider.list()).toMatchObject([{ staticAddress: null }, { staticAddress: '10.0.0.12' }]);
    await rig().cluster.patch(`${PATHS.vms}/fixed`, {
      metadata: { annotations: { 'tenure/address': null } },
    });
    expect(await provider.discover!(id)).toMatchObject([{ addresses: [], staticAddress: '10.0.0.12' }]);
  });

  test('a reboot keeps the guest, and so the address by which etcd knows it', async () => {
    const provider = await open();
    const wanted = request('member');
    const id = await provider.create(wanted);
    const look = async () => (await provider.get(wanted.uid, id))!;
    await provider.start(await look());
    const [address] = await until(async () => (await look()).state === 'running' && (await look()).addresses);
    await provider.reboot!(await look());
    expect(rig().controllers.softReboots).toContain('member');
    expect(await look()).toMatchObject({ state: 'running', addresses: [address] });
  });

  test.each([true, false])(
    'a guest that has shut itself down is off, and can be switched on, if KubeVirt keeps it: %s',
    async (keepsGuest) => {
      const provider = await open();
      const wanted = request(`halted-${keepsGuest}`);
      const id = await provider.create(wanted);
      const look = async () => (await provider.get(wanted.uid, id))!;
      await provider.start(await look());
      await until(async () => (await look()).detail === 'Running');
      await rig().controllers.shutDown(wanted.name, { keepsGuest });
      await until(async () => (await look()).poweredOff);
      expect(await provider.list()).toContainEqual(
        expect.objectContaining({ id, state: 'stopped', poweredOff: true }),
      );
      await provider.powerOn!(await look());
      await until(async () => (await look()).state === 'running');
      expect(await rig().boots(wanted.name)).toBe(2);
      expect((await rig().vm(wanted.name)).spec.runStrategy).toBe('RerunOnFailure');
      await rig().remove(wanted.name);
    },
  );

  test('a disk that cannot be filled fails the machine, and is removed', async () => {
    rig().failAfterDisk!('hollow');
    const failure = { reason: 'InstanceFailed', message: expect.stringContaining('DataVolumeError') };
    await site().shows(await site().create('hollow', spec()), { phase: 'Failed', failure });
    expect(await rig().traces('hollow')).toEqual([]);
  });

  test("a 404 that does not name the VM, as when KubeVirt's types are not served, is not read as gone", async () => {
    const provider = await open();
    const wanted = request('unserved');
    const id = await provider.create(wanted);
    const status = {
      kind: 'Status',
      reason: 'NotFound',
      message: 'the server could not find the requested resource',
      details: {},
    };
    void rig().proxy.once(
      ({ url }) => url === `${PATHS.vms}/unserved`,
      () => json(404, status),
    );
    await expect(provider.get(wanted.uid, id)).rejects.toThrow('could not find the requested resource');
  });
});
