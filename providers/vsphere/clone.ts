import { gzipSync } from 'node:zlib';
import { type InstanceRequest, mebibytes, PermanentError } from '..';
import { elements, textAt, type Xml } from '../xml/document';
import type { Inventory } from './inventory';
import type { VSphereFields } from './schema';
import { type Ref, refAt, typeOf } from './soap';

/** Keys in a VM's `extraConfig`. */
export const TAGS = {
  installation: 'tenure.installation',
  uid: 'tenure.uid',
  name: 'tenure.name',
  /** The device keys of its own disks, such as those that came with the template. */
  disks: 'tenure.disks',
  started: 'tenure.started',
  /** The instance UUID of an adopted VM, which shows that its tags were not copied from another. */
  adopted: 'tenure.adopted',
  labels: 'tenure.labels',
} as const;

export function extraConfig(values: Record<string, string>): Xml[] {
  return Object.entries(values).map(([key, value]) => ({
    key,
    value: { '@xsi:type': 'xsd:string', '#text': value },
  }));
}

export async function devicesOf(inventory: Inventory, vm: Ref): Promise<Xml[]> {
  const { 'config.hardware.device': devices } = await inventory.read(vm, ['config.hardware.device']);
  if (!devices) throw new Error(`vCenter cannot read the devices of ${vm['#text']}.`);
  return elements(devices, 'VirtualDevice');
}

export const isDisk = (device: Xml): boolean => typeOf(device) === 'VirtualDisk';
const isNic = (device: Xml): boolean =>
  /^Virtual(Vmxnet|E1000|PCNet32|SriovEthernetCard)/.test(typeOf(device));

/** The device keys of the disks in the VM's own folder. A volume of a workload is a first-class disk, or lies elsewhere. */
export async function ownDiskKeys(inventory: Inventory, vm: Ref): Promise<string[]> {
  const { 'config.files.vmPathName': vmx } = await inventory.read(vm, ['config.files.vmPathName']);
  const folderOf = (path = ''): string => path.replace(/^\[.*?\] */, '').replace(/[^/]*$/, '');
  return (await devicesOf(inventory, vm))
    .filter((device) => isDisk(device) && !textAt(device, 'vDiskId', 'id'))
    .filter((disk) => folderOf(textAt(disk, 'backing', 'fileName')) === folderOf(textAt(vmx)))
    .map((disk) => textAt(disk, 'key')!);
}

/** Finds all that a machine's fields name, and returns the arguments of its clone. It is made powered off. */
export async function planClone(
  inventory: Inventory,
  { uid, name, labels, fields, userData }: InstanceRequest<VSphereFields>,
  installation: string,
): Promise<{ template: Ref; folder: Ref; spec: Xml }> {
  const datacenter = await inventory.locate('datacenter', fields.datacenter);
  const template = await inventory.locate('template', fields.template, datacenter);
  const folder = fields.folder
    ? await inventory.locate('folder', fields.folder, datacenter)
    : refAt((await inventory.read(datacenter, ['vmFolder'])).vmFolder)!;
  const host = await inventory.locate(
    fields.resourcePool ? 'resource pool' : 'cluster',
    fields.resourcePool,
    datacenter,
  );
  const pool =
    host['@type'] === 'ResourcePool'
      ? host
      : refAt((await inventory.read(host, ['resourcePool'])).resourcePool);
  const datastore = fields.datastore && (await inventory.locate('datastore', fields.datastore, datacenter));
  const devices = await devicesOf(inventory, template);
  const disks = devices.filter(isDisk);
  const nics = (fields.networks ?? []).map(async (network, index) =>
    newNic(inventory, await inventory.locate('network', network, datacenter), index),
  );

  const base64 = (text: string): string => Buffer.from(text).toString('base64');
  const metadata = {
    'instance-id': uid,
    'local-hostname': name,
    ...(fields.networkData && { network: base64(fields.networkData), 'network.encoding': 'base64' }),
  };
  const config = {
    instanceUuid: uid,
    numCPUs: fields.cpu?.toString(),
    // The template's number of cores per socket may not divide the new number of CPUs.
    numCoresPerSocket: fields.cpu?.toString(),
    memoryMB: fields.memory && String(Math.ceil(mebibytes(fields.memory) / 4) * 4),
    deviceChange: [
      ...(fields.diskSize ? grown(disks[0], fields.diskSize) : []),
      ...(fields.networks ? devices.filter(isNic) : []).map((device) => ({ operation: 'remove', device })),
      ...(await Promise.all(nics)).map((device) => ({ operation: 'add', device })),
    ],
    // An empty value removes what the template has.
    extraConfig: extraConfig({
      [TAGS.installation]: installation,
      [TAGS.uid]: uid,
      [TAGS.name]: name,
      [TAGS.disks]: disks.map((disk) => textAt(disk, 'key')).join(),
      [TAGS.started]: '',
      [TAGS.adopted]: '',
      [TAGS.labels]: JSON.stringify(labels),
      // The CSI driver needs this to find its volumes.
      'disk.EnableUUID': 'TRUE',
      'guestinfo.metadata': base64(JSON.stringify(metadata)),
      'guestinfo.metadata.encoding': 'base64',
      'guestinfo.userdata': packed(userData ?? ''),
      'guestinfo.userdata.encoding': 'gzip+base64',
    }),
    // If the VM had vApp properties, cloud-init would read those and ignore guestinfo.
    vAppConfigRemoved: 'true',
  };
  return {
    template,
    folder,
    spec: { location: { folder, datastore, pool }, template: 'false', config, powerOn: 'false' },
  };
}

function grown(disk: Xml | undefined, size: string): Xml[] {
  const [has, wanted] = [Number(textAt(disk, 'capacityInKB')), mebibytes(size) * 1024];
  if (typeof disk !== 'object' || wanted < has) {
    throw new PermanentError(
      'InvalidSpec',
      disk
        ? `diskSize is less than the template's ${Math.ceil(has / 1024)}Mi.`
        : 'The template has no disk to give a diskSize.',
    );
  }
  const capacityInBytes = disk.capacityInBytes && String(wanted * 1024);
  return wanted === has
    ? []
    : [{ operation: 'edit', device: { ...disk, capacityInKB: String(wanted), capacityInBytes } }];
}

async function newNic(inventory: Inventory, network: Ref, index: number): Promise<Xml> {
  return {
    '@xsi:type': 'VirtualVmxnet3',
    key: String(-100 - index),
    backing: await backingFor(inventory, network),
    connectable: { startConnected: 'true', allowGuestControl: 'true', connected: 'true' },
    addressType: 'generated',
  };
}

async function backingFor(inventory: Inventory, network: Ref): Promise<Xml> {
  if (network['@type'] === 'DistributedVirtualPortgroup') {
    const group = await inventory.read(network, ['key', 'config.distributedVirtualSwitch']);
    const { uuid } = await inventory.read(refAt(group['config.distributedVirtualSwitch'])!, ['uuid']);
    return {
      '@xsi:type': 'VirtualEthernetCardDistributedVirtualPortBackingInfo',
      port: { switchUuid: textAt(uuid), portgroupKey: textAt(group.key) },
    };
  }
  const { name, summary } = await inventory.read(network, ['name', 'summary']);
  return network['@type'] === 'OpaqueNetwork'
    ? {
        '@xsi:type': 'VirtualEthernetCardOpaqueNetworkBackingInfo',
        opaqueNetworkId: textAt(summary, 'opaqueNetworkId'),
        opaqueNetworkType: textAt(summary, 'opaqueNetworkType'),
      }
    : { '@xsi:type': 'VirtualEthernetCardNetworkBackingInfo', deviceName: textAt(name), network };
}

/** The most that VMware Tools can read of one guestinfo value. */
const GUESTINFO_BYTES = 64 * 1024;

function packed(userData: string): string {
  const text = gzipSync(userData).toString('base64');
  if (text.length <= GUESTINFO_BYTES) return text;
  throw new PermanentError(
    'InvalidSpec',
    `The user data and the join come to ${text.length} bytes when compressed, and guestinfo holds ${GUESTINFO_BYTES}. Shorten the user data.`,
  );
}
