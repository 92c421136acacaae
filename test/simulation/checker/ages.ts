import { milliseconds } from '../../../model/duration';
import { previousTime } from '../../../model/schedule';
import type { Windows } from '../../../model/windows';
import { HOUR, kernel } from '../kernel';
import type { World } from '../world';
import { labelOf } from '../world/records';

/** A fault can hold a replacement up for hours, so a window counts as missed only if this much of it was left. */
const ENOUGH_MS = 3 * HOUR;

/**
 * No machine outlives its pool's `maxAge` by more than the window forces. Call it just after the window has closed. It
 * holds only where nobody pauses a rollout or protects a machine, and the window has the time for all of them.
 */
export function checkAges(world: World, window: NonNullable<Windows>[number]) {
  const closedAt = previousTime(window, kernel.now) + milliseconds(window.duration);
  for (const record of world.records.machines.values()) {
    const maxAge = world.records.pools.get(record.owner?.name ?? '')?.spec.maxAge;
    const oldAt = Date.parse(record.metadata.creationTimestamp) + (maxAge ? milliseconds(maxAge) : Infinity);
    const isLeaving = kernel.now - Date.parse(record.metadata.deletionTimestamp ?? '') < ENOUGH_MS;
    if (isLeaving || oldAt > closedAt - ENOUGH_MS) continue;
    const message = `${labelOf(record)} has been too old since ${new Date(oldAt).toISOString()}, and has outlived a window.`;
    world.violate(
      'a machine goes in the first window after its age',
      message,
      record.owner!.name,
      record.metadata.name,
    );
  }
}
