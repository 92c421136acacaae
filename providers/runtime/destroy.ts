// A provider's `destroy` is taken off it when it is opened. The linter lets only the destroy guard make a proof, and
// call `destroy` with it.
import type { Evidence } from '../../model/proof';
import type { Instance, Proof } from '../interface';
import type { Driver } from './driver';

export type GuardedDriver = Omit<Driver, 'destroy'>;

const destroyers = new WeakMap<GuardedDriver, Driver['destroy']>();

export function withoutDestroy({ destroy, ...driver }: Driver): GuardedDriver {
  destroyers.set(driver, destroy);
  return driver;
}

export const proven = (evidence: Evidence): Proof => evidence as Proof;

export function destroyWith(driver: GuardedDriver, instance: Instance, proof: Proof): Promise<void> {
  return destroyers.get(driver)!(instance, proof);
}
