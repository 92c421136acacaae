import { ec2 } from './ec2';
import { gce } from './gce';
import type { ProviderType } from './interface';
import { harvester, kubevirt } from './kubevirt';
import { libvirt } from './libvirt';
import { local } from './local';
import { opennebula } from './opennebula';
import { proxmox } from './proxmox';
import { ssh } from './ssh';
import { vsphere } from './vsphere';

/** Every built-in provider type, by the name that the configuration gives as `type`. */
export const PROVIDER_TYPES: Record<string, ProviderType> = {
  ec2,
  gce,
  harvester,
  kubevirt,
  libvirt,
  local,
  opennebula,
  proxmox,
  ssh,
  vsphere,
};
