import { closedUntil, type WindowWait } from '../../windows';
import { type ClusterInventory, serverPoolsOf } from './inventory';

/**
 * Says until when a step of an upgrade waits for a window, unless it may be taken now. The first waits together with the
 * control plane's pool, so that its snapshot is fresh, and so that no healing brings the new version in earlier.
 */
export function closedFor(
  step: 'beginUpgrade' | 'finishUpgrade',
  inventory: ClusterInventory,
  now: number,
): Pick<WindowWait, 'opensAt'> | undefined {
  const { spec } = inventory.cluster;
  const pools = serverPoolsOf(inventory);
  if (pools.some(({ hurried }) => hurried && hurried.version === spec.version)) return undefined;
  return closedUntil([spec.windows, step === 'beginUpgrade' ? pools[0]?.spec.windows : undefined], now);
}
