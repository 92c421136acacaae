import { randomUUID } from 'node:crypto';
import { type Behaviour, Cluster, GIB, TOKEN, type Vm } from '../../stand-ins/proxmox/cluster';
import { differencesFrom } from '../../stand-ins/proxmox/published';
import { destroy } from '../../stand-ins/proxmox/qemu';
import { refusal, serve } from '../../stand-ins/proxmox/server';
import { FaultProxy, json, type Request } from '../../support/fault-proxy';
import type { Rig } from './rig';

/** The privileges that the docs list, and no more. */
function leastPrivileges(): Cluster['acl'] {
  const vms = [
    'Allocate Audit Clone GuestAgent.Audit Migrate PowerMgmt Snapshot',
    'Config.CDROM Config.CPU Config.Cloudinit Config.Disk Config.Memory Config.Network Config.Options',
  ].flatMap((line) => line.split(' ').map((name) => `VM.${name}`));
  const disks = ['Datastore.AllocateSpace', 'Datastore.Audit'];
  return {
    '/': ['Sys.Audit'],
    '/vms': vms,
    ...Object.fromEntries(['ceph', 'local-lvm', 'san'].map((name) => [`/storage/${name}`, disks])),
    '/storage/tenure': ['Datastore.Allocate', 'Datastore.AllocateTemplate', 'Datastore.Audit'],
    '/sdn/zones/localnetwork': ['SDN.Use'],
  };
}

/** Reads a file from an ISO 9660 image, by its entry in the Joliet folder. */
export function fileIn(image: Buffer, name: string) {
  const at = image.indexOf(Buffer.from(name, 'utf16le').swap16()) - 33;
  const start = image.readUInt32LE(at + 2) * 2048;
  return image.toString('utf8', start, start + image.readUInt32LE(at + 10));
}

const everyRequest: Request[][] = [];

/** Declares the last test of a file. The schema is Proxmox's own file, so it is not in this repository. */
export function testAgainstPublishedSchema() {
  const file = process.env.TENURE_TEST_PROXMOX_SCHEMA;
  (file ? test : test.skip)("every request fits the API's published schema (exhaustive)", () => {
    expect(everyRequest.flat()).not.toEqual([]);
    expect(differencesFrom(file!, everyRequest.flat())).toEqual([]);
  });
}

export async function proxmoxRig(tls?: { cert: string; key: string }) {
  const cluster = Object.assign(new Cluster(), { acl: leastPrivileges() });
  const proxies: FaultProxy[] = [];
  async function proxyTo(node: string, to = cluster) {
    const proxy = await FaultProxy.start(serve(to, node), tls);
    proxies.push(proxy);
    everyRequest.push(proxy.requests);
    return proxy;
  }
  const proxy = await proxyTo('pve1');
  const vm = (name: string) => [...cluster.vms.values()].find(({ config }) => config.name === name)!;
  const behave = (name: string, behaviour: Behaviour) => cluster.behaviours.set(name, behaviour).get(name)!;
  const imageOf = (name: string) =>
    [...cluster.volumes].find(({ data, madeFor }) => data && madeFor === name)!.data!;

  /** A VM as the docs make one from a cloud image. */
  function addVm(
    name: string,
    { id = 0, node = 'pve1', storage = 'ceph', config = {} as Vm['config'] } = {},
  ) {
    if (!id) for (id = 100; cluster.vms.has(id);) id++;
    const [disk, cloudInit] = [`${config.template ? 'base' : 'vm'}-${id}-disk-0`, `vm-${id}-cloudinit`];
    cluster.addVolume(node, { volid: `${storage}:${disk}`, bytes: 3 * GIB, madeFor: name });
    cluster.addVolume(node, { volid: `${storage}:${cloudInit}`, bytes: 2 ** 22, madeFor: name });
    const made: Vm = {
      id,
      node,
      config: {
        ...{
          name,
          agent: '1',
          cores: '2',
          memory: '2048',
          boot: 'order=scsi0',
          smbios1: `uuid=${randomUUID()}`,
          vmgenid: randomUUID(),
        },
        net0: 'virtio=BC:24:11:00:00:01,bridge=vmbr0',
        scsi0: `${storage}:${disk},size=3G`,
        ide2: `${storage}:${cloudInit},media=cdrom`,
        ...config,
      },
    };
    cluster.vms.set(id, made);
    return made;
  }
  const addTemplate = (name: string, { config, ...rest }: Parameters<typeof addVm>[1] = {}) =>
    addVm(name, { ...rest, config: { ...config, template: '1' } });
  addTemplate('debian', { id: 9000 });

  const rig: Rig = {
    proxy,
    settings: { type: 'proxmox', endpoint: proxy.url, token: { secret: 'pve-token' } },
    elsewhere: async () => ({
      endpoint: (await proxyTo('pve1', Object.assign(new Cluster(), { acl: leastPrivileges() }))).url,
    }),
    secrets: { 'pve-token': `${TOKEN}\n` },
    fields: { template: 'debian' },
    missing: [
      [{ template: 'plan9' }, 'plan9'],
      [{ nodes: ['pve9'] }, 'pve9'],
      [{ storage: 'floppy' }, 'floppy'],
      [{ networks: [{ bridge: 'vmbr9' }] }, 'vmbr9'],
    ],
    throttled: { status: 429, body: 'Too Many Requests' },
    refused: refusal(403, 'Permission check failed (/, Sys.Audit)'),
    emptyList: ({ url }) => (url.endsWith('/cluster/resources') ? json(200, { data: [] }) : undefined),
    isCreate: ({ url, body }, name) =>
      url.endsWith('/clone') && new URLSearchParams(body).get('name') === name,

    traces: async (name) => [
      ...[...cluster.vms.values()]
        .filter(({ config }) => config.name?.startsWith(name))
        .map(({ id }) => `VM ${id}`),
      ...[...cluster.volumes].filter(({ madeFor }) => madeFor.startsWith(name)).map(({ volid }) => volid),
    ],
    boots: async (name) => cluster.boots.filter((each) => each === name).length,
    received: async (name) => ({
      userData: fileIn(imageOf(name), 'user-data'),
      labels: JSON.parse(/tenure: (.*)/.exec(vm(name).config.description!)![1]!).labels,
    }),
    providerId: async (name) => `proxmox://lab/${vm(name).id}`,

    neverUp: (name) => behave(name, { hasNoAgent: true }) && {},
    makeForeign: async (name) => cluster.boot(addVm(name)),
    stop: async (name) => cluster.powerOff(vm(name)),
    remove: (name) => destroy(cluster, Object.assign(vm(name), { startedAt: undefined }), { purge: '1' }, []),
    // The CSI driver's volumes have an ID of their own. A disk that is added in the console has the VM's.
    async attachVolume(name) {
      const { id, node, config } = vm(name);
      const volumes = [`vm-9999-pvc-${id}`, `vm-${id}-disk-1`, `vm-${id}-disk-2`].map((each) =>
        cluster.addVolume(node, { volid: `ceph:${each}`, bytes: GIB, madeFor: 'a workload' }),
      );
      const [claimed, added, detached] = volumes.map(({ volid }) => volid);
      Object.assign(config, { scsi1: `${claimed},size=1G`, scsi2: `${added},size=1G`, unused0: detached });
      return async () => volumes.every((volume) => cluster.volumes.has(volume));
    },
    shutDownAfter: async (name, qmstop) => behave(name, { holds: { qmstop } }),
    async failDeletes(name) {
      const qmdestroy = Array<string>(1_000).fill("cfs-lock 'file-user_cfg' error: got lock request timeout");
      behave(name, { failures: { qmdestroy } });
      return { tried: () => 1_000 - qmdestroy.length, end: () => cluster.behaviours.delete(name) };
    },
    failAfterDisk: (name) =>
      behave(name, { failures: { qmclone: Array(100).fill('copy failed: Input/output error') } }),
    close: async () => proxies.forEach((each) => each.close()),
  };
  return { ...rig, cluster, vm, behave, imageOf, addVm, addTemplate, proxyTo };
}
