import { ec2 } from './ec2';
import { gce } from './gce';
import { harvester, kubevirt } from './kubevirt';
import { libvirt } from './libvirt';
import { local } from './local';
import { opennebula } from './opennebula';
import type { ProviderType } from './provider';
import { ssh } from './ssh';
import { vsphere } from './vsphere';

/** Every provider type, by the name that the configuration gives as `type`. */
export const PROVIDER_TYPES: Record<string, ProviderType> = {
  ec2,
  gce,
  harvester,
  kubevirt,
  libvirt,
  local,
  opennebula,
  ssh,
  vsphere,
};

/** One entry of the configuration's `providers`, checked by its type's schema. */
export interface ProviderSettings {
  type: string;
  watchInterval: string;
  concurrency: number;
  /** For one call, where the type has that setting. */
  timeout?: string;
}
