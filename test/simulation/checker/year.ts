// Counts what the rules of a year have had to judge, so that a year in which nothing has happened cannot pass.
import type { Windows } from '../../../model/windows';
import { DAY, kernel } from '../kernel';
import type { World } from '../world';
import { labelOf } from '../world/records';
import { isOpen } from './windows';

/**
 * Nobody scales a pool or deletes a machine in the year. So whatever cause Tenure gives for a disruption, only healing may
 * begin outside the window, and the healing is judged by itself. Returns a function that ends the count, and sums it up.
 */
export function watchYear(world: World, windows: Windows) {
  const counts = { replacements: 0, reboots: 0, healings: 0, oldestMs: 0 };
  const [failed, reported] = [new Set<string>(), new Set<string>()];
  const stops = [
    world.on('machineChanged', (record, before) => {
      const { metadata, status, deletion, deletionCause } = record;
      if (status.failure) failed.add(metadata.uid);
      const isDeleted = deletion && before && !before.deletion;
      if (!isDeleted && !(status.maintenance && !before?.status.maintenance)) return;
      if ((isDeleted ? deletionCause : status.maintenance!.cause) === 'heal') return void counts.healings++;
      counts[isDeleted ? 'replacements' : 'reboots']++;
      if (isOpen(windows)) return;
      const message = `${labelOf(record)} is ${isDeleted ? 'deleted' : 'drained'} while no window is open.`;
      world.violate('a disruption begins only in a window', message, metadata.name, record.owner?.name);
    }),
    world.on('machineDeleted', ({ metadata }) => {
      counts.oldestMs = Math.max(counts.oldestMs, kernel.now - Date.parse(metadata.creationTimestamp));
    }),
    world.on('notified', ({ type, data }) => type === 'tenure.machine.failed' && reported.add(data.uid!)),
  ];
  return () => {
    for (const stop of stops) stop();
    const { replacements, reboots, healings, oldestMs } = counts;
    if (Math.min(replacements, reboots, failed.size) === 0) {
      world.violate('a year tests its rules', 'It has had no replacement, no reboot or no failure.');
    }
    const told = [...failed].filter((uid) => reported.has(uid)).length;
    return [
      `in windows  ${replacements} replacements and ${reboots} reboots, which is all but ${healings} healings`,
      `oldest      ${(oldestMs / DAY).toFixed(2)} days at its end`,
      `reported    ${told} of ${failed.size} failed machines`,
    ];
  };
}
