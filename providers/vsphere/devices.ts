// A VM's virtual hardware: what it has, and the changes that a machine's fields ask for. vCenter requires the fields of
// each element in the order of its schema.
import { mebibytes, PermanentError } from '..';
import { elements, textAt, type Xml } from '../xml/document';
import type { Inventory } from './inventory';
import type { VSphereFields } from './schema';
import { type Ref, refAt, typeOf } from './soap';

export async function devicesOf(inventory: Inventory, vm: Ref): Promise<Xml[]> {
  const { 'config.hardware.device': devices } = await inventory.read(vm, ['config.hardware.device']);
  if (!devices) throw new Error(`vCenter cannot read the devices of ${vm['#text']}.`);
  return elements(devices, 'VirtualDevice');
}

export const isDisk = (device: Xml): boolean => typeOf(device) === 'VirtualDisk';
export const isNic = (device: Xml): boolean =>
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

export function grown(disk: Xml | undefined, size: string): Xml[] {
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

export async function newNic(inventory: Inventory, network: Ref, index: number, mac?: string): Promise<Xml> {
  return {
    '@xsi:type': 'VirtualVmxnet3',
    key: String(-100 - index),
    backing: await backingFor(inventory, network),
    connectable: { startConnected: 'true', allowGuestControl: 'true', connected: 'true' },
    addressType: mac ? 'manual' : 'generated',
    macAddress: mac,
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

/** Gives the template's first NIC this MAC address. */
export function withMac(nic: Xml | undefined, macAddress: string): Xml {
  if (typeof nic !== 'object') {
    throw new PermanentError('InvalidSpec', 'The template has no NIC for its static address. Set networks.');
  }
  const entries = Object.entries(nic).flatMap(([key, value]): [string, Xml | Xml[] | undefined][] => {
    if (key === 'addressType') {
      return [
        [key, 'manual'],
        ['macAddress', macAddress],
      ];
    }
    return key === 'macAddress' ? [] : [[key, value]];
  });
  return { operation: 'edit', device: Object.fromEntries(entries) };
}

/** Where a disk is attached. Unlike its key, this is known before the disk exists. */
export const slotOf = (disk: Xml): string => `${textAt(disk, 'controllerKey')}:${textAt(disk, 'unitNumber')}`;

/** A SCSI controller has this unit number itself. */
const CONTROLLER_UNIT = '7';

export function newDisks(devices: Xml[], wanted: NonNullable<VSphereFields['disks']>): Xml[] {
  const controllerKey = textAt(devices.find(isDisk), 'controllerKey');
  const used = devices
    .filter((device) => textAt(device, 'controllerKey') === controllerKey)
    .map((device) => textAt(device, 'unitNumber'));
  const free = Array.from({ length: 16 }, (_, unit) => String(unit)).filter(
    (unit) => unit !== CONTROLLER_UNIT && !used.includes(unit),
  );
  if (wanted.length > (controllerKey ? free.length : 0)) {
    throw new PermanentError(
      'InvalidSpec',
      `The template has no disk controller with room for ${wanted.length} more disks.`,
    );
  }
  return wanted.map(({ size, thick }, index) => ({
    '@xsi:type': 'VirtualDisk',
    key: String(-200 - index),
    backing: {
      '@xsi:type': 'VirtualDiskFlatVer2BackingInfo',
      fileName: '',
      diskMode: 'persistent',
      thinProvisioned: String(!thick),
    },
    controllerKey,
    unitNumber: free[index],
    capacityInKB: String(mebibytes(size) * 1024),
  }));
}

export function passthroughDevices({ pciDevices = [], vgpus = [] }: VSphereFields): Xml[] {
  const backings = [
    ...pciDevices.map((ids): Xml => {
      const [vendorId, deviceId] = ids.split(':').map((id) => String(parseInt(id, 16)));
      return {
        '@xsi:type': 'VirtualPCIPassthroughDynamicBackingInfo',
        deviceName: '',
        allowedDevice: { vendorId, deviceId },
      };
    }),
    ...vgpus.map((vgpu) => ({ '@xsi:type': 'VirtualPCIPassthroughVmiopBackingInfo', vgpu })),
  ];
  return backings.map((backing, index) => ({
    '@xsi:type': 'VirtualPCIPassthrough',
    key: String(-300 - index),
    backing,
  }));
}
