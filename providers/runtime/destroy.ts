// A provider's `destroy` is taken off it when it is opened. The linter lets only the destroy guard use this way to call it.
import type { Instance } from '../interface';
import type { Driver } from './driver';

export type GuardedDriver = Omit<Driver, 'destroy'>;

const destroyers = new WeakMap<GuardedDriver, Driver['destroy']>();

export function withoutDestroy({ destroy, ...driver }: Driver): GuardedDriver {
  destroyers.set(driver, destroy);
  return driver;
}

export function destroyUnchecked(driver: GuardedDriver, instance: Instance): Promise<void> {
  return destroyers.get(driver)!(instance);
}
