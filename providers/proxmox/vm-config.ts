// Reads a VM's configuration, in which each device is one text, such as `ceph:vm-100-disk-0,size=8G`.
import { z } from 'zod';

export const vmConfig = z
  .record(z.string(), z.unknown())
  .refine(({ digest }) => typeof digest === 'string')
  .transform((all): Config =>
    Object.fromEntries(Object.entries(all).map(([key, value]) => [key, String(value)])),
  );
export type Config = Partial<Record<string, string>>;

export interface Drive {
  slot: string;
  /** The ID of a volume, the path of a device, or `none`. */
  volume: string;
  isCdrom: boolean;
  mebibytes: number;
}

const DRIVE = /^(ide|sata|scsi|virtio|efidisk|tpmstate)\d+$/;
const MEBIBYTES = { '': 2 ** -20, K: 2 ** -10, M: 1, G: 2 ** 10, T: 2 ** 20 };

/** Returns one property of such a text. `isMain` says that it may also stand there without its key. */
export function property(text: string | undefined, key: string, isMain = false): string | undefined {
  const parts = text?.split(',') ?? [];
  const named = parts.find((part) => part.startsWith(`${key}=`))?.slice(key.length + 1);
  return named ?? (isMain ? parts.find((part) => !part.includes('=')) : undefined);
}

function drivesAt(config: Config, slots: RegExp): Drive[] {
  return Object.entries(config)
    .filter(([slot]) => slots.test(slot))
    .sort(([one], [other]) => one.localeCompare(other, 'en', { numeric: true }))
    .map(([slot, text]) => {
      const [, amount = 0, unit = ''] = /^([\d.]+)([KMGT]?)$/.exec(property(text, 'size') ?? '') ?? [];
      const volume = property(text, 'file', true) ?? 'none';
      return {
        slot,
        volume,
        isCdrom: property(text, 'media') === 'cdrom' || isCloudInit(volume),
        mebibytes: Number(amount) * MEBIBYTES[unit as keyof typeof MEBIBYTES],
      };
    });
}

export const drivesOf = (config: Config): Drive[] => drivesAt(config, DRIVE);
export const disksOf = (config: Config): Drive[] => drivesOf(config).filter(({ isCdrom }) => !isCdrom);
/** A disk that belongs to the VM in Proxmox's eyes stays in the configuration when it is detached. */
export const unusedOf = (config: Config): Drive[] => drivesAt(config, /^unused\d+$/);

/** Whether it is the drive that Proxmox's own cloud-init support fills. */
export const isCloudInit = (volume: string): boolean => /[:/](vm-\d+-)?cloudinit(\.\w+)?$/.test(volume);

export const storageOf = (volume: string): string => volume.split(':')[0]!;

export const isFirmware = ({ slot }: Drive): boolean => /^(efidisk|tpmstate)/.test(slot);

export function bootDiskOf(config: Config): Drive | undefined {
  const disks = disksOf(config).filter((disk) => !isFirmware(disk));
  const order = property(config.boot, 'order')?.split(';') ?? [config.bootdisk];
  return order.flatMap((slot) => disks.filter((disk) => disk.slot === slot))[0] ?? disks[0];
}

export const memoryOf = (config: Config): number => Number(property(config.memory, 'current', true) ?? 512);

export const nicsOf = (config: Config): string[] => Object.keys(config).filter((key) => /^net\d+$/.test(key));

export const MAC = /(?:[0-9a-f]{2}:){5}[0-9a-f]{2}/i;

export const tagsIn = (text: string | undefined): string[] => text?.split(/[;, ]+/).filter(Boolean) ?? [];
