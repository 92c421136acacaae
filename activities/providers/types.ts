import { local } from './local';
import { opennebula } from './opennebula';
import type { ProviderType } from './provider';
import { ssh } from './ssh';

/** Every provider type, by the name that the configuration gives as `type`. */
export const PROVIDER_TYPES: Record<string, ProviderType> = { local, opennebula, ssh };

/** One entry of the configuration's `providers`, checked by its type's schema. */
export interface ProviderSettings {
  type: string;
  watchInterval: string;
  concurrency: number;
}
