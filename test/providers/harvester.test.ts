import { PATHS } from '../stand-ins/kubevirt/controllers';
import { type Conduct, diskFrom, Kubelet } from '../stand-ins/node/kubelet';
import { type Json, KUBERNETES_MISSING } from '../support/kubernetes';
import { describeLong } from '../support/needs';
import { eventually } from '../support/waiting';
import { putCluster } from '../support/with-kubernetes';
import { kubevirtRig } from './rigs/kubevirt';
import { platformScenarios } from './scenarios';

describeLong(KUBERNETES_MISSING, 'harvester', () => {
  const { rig, site, spec } = platformScenarios(() => kubevirtRig('harvester'), {
    holds: true,
    uniqueNames: true,
    lags: false,
    leaksDisks: true,
  });

  test("every field reaches the VM, whose first disk is in the image's storage class, and which owns its Secret", async () => {
    const fields = {
      cpu: 6,
      memory: '8Gi',
      disks: [{ size: '1Ti', storageClass: 'big' }],
      networks: ['vlan-7'],
      networkData: 'version: 2\n',
    };
    expect((await site().running('full', spec(fields))).status.addresses).toEqual([
      expect.stringMatching(/^10\.52\./),
    ]);

    const vm = await rig().vm('full');
    const own = async (path: string) =>
      (await rig().cluster.admin.list<Json>(path, { query: { labelSelector: 'tenure/name=full' } })).items;
    expect(vm.spec.template.spec).toMatchObject({
      domain: {
        resources: { limits: { cpu: '6', memory: '8192Mi' } },
        devices: { interfaces: [{ bridge: {} }] },
      },
      networks: [{ multus: { networkName: 'vms/vlan-7' } }],
    });
    expect(vm.spec.template.metadata.labels).toMatchObject({
      'harvesterhci.io/vmName': 'full',
      'harvesterhci.io/creator': 'tenure',
    });
    expect(await own(PATHS.claims)).toMatchObject([
      {
        metadata: { annotations: { 'harvesterhci.io/imageId': 'vms/image-x7k2p' } },
        spec: { storageClassName: 'longhorn-image-x7k2p' },
      },
      { spec: { storageClassName: 'big', resources: { requests: { storage: '1Ti' } } } },
    ]);
    expect(await rig().cloudInit(vm)).toMatchObject({ networkdata: 'version: 2\n' });
    expect(await own(PATHS.secrets)).toMatchObject([
      { metadata: { ownerReferences: [{ uid: vm.metadata.uid }] } },
    ]);
  });

  test('a Node gets the providerID of its VM', async () => {
    const { cluster, controllers } = rig();
    let kubelet: Kubelet | undefined;
    controllers.onBoot = async (vm, address) =>
      (kubelet = new Kubelet(cluster, diskFrom((await rig().cloudInit(vm)).userdata!), address)).start();
    await putCluster(site(), 'prod');
    await site()
      .running('worker-1', spec({}, { cluster: 'prod' }))
      .finally(() => kubelet?.stop());
    controllers.onBoot = undefined;
    expect((await cluster.node('worker-1')).spec.providerID).toBe(await rig().providerId('worker-1'));
  });

  test('under a cloud controller, it gets that before it is Ready', async () => {
    const { cluster, controllers } = rig();
    const conduct: Conduct = { notReady: 'The cloud controller has not made its routes.' };
    let kubelet: Kubelet | undefined;
    controllers.onBoot = async (vm, address) =>
      (kubelet = new Kubelet(
        cluster,
        diskFrom((await rig().cloudInit(vm)).userdata!),
        address,
        conduct,
      )).start();
    await putCluster(site(), 'cloudy', { cloudProvider: 'external' });
    const machine = await site().create('worker-2', spec({}, { cluster: 'cloudy' }));
    await eventually(async () =>
      expect((await cluster.node('worker-2')).spec.providerID).toBe(await rig().providerId('worker-2')),
    );
    conduct.notReady = undefined;
    await site()
      .reaches(machine, 'Running')
      .finally(() => kubelet?.stop());
    controllers.onBoot = undefined;
  });

  test('a VM on a VLAN without DHCP whose cluster is deleted in mid-create is undone, with its disk, Secret and token', async () => {
    const { cluster } = rig();
    await putCluster(site(), 'doomed');
    const machine = await site().create('no-lease', spec({ networks: ['no-dhcp'] }, { cluster: 'doomed' }));
    await site().shows(machine, {
      waitingFor: expect.stringContaining('check that its network hands one out'),
    });
    expect(await cluster.joinTokens('no-lease')).toHaveLength(1);

    await site().tenure.clusters.delete('doomed');
    expect((await site().reaches(machine, 'Deleted')).status.leftovers).toEqual([]);
    expect([...(await rig().traces('no-lease')), ...(await cluster.joinTokens('no-lease'))]).toEqual([]);
    await site().expectNoOpenWorkflow(machine);
    await eventually(() =>
      expect(site().tenure.clusters.get('doomed')).rejects.toMatchObject({ status: 404 }),
    );
  });
});
