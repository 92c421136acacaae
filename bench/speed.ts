// Speed against Temporal's own floor. Each role has its own process.
import { setTimeout as sleep } from 'node:timers/promises';
import { withOpenNebula } from '../test/support/with-opennebula';
import { sizeOr } from './bulk/builds';
import { median, perSecond, report, WARM_UP } from './figures';
import { type Floor, measureFloor } from './floor';
import { live, makeStuck, undoLatencies, type World } from './rig';
import { countCoreTime, type Running } from './usage';

const STUCK = sizeOr(2_000);
const LIFECYCLES = 200;

export const speed = (): Promise<void> => measure(LIFECYCLES, [measureUndo, measureUndoAmongStuck]);

/** Only the rate of plain VMs, which must not pay for a quicker pool. */
export const bulkPlain = (): Promise<void> => measure(sizeOr(LIFECYCLES), []);

async function measure(
  count: number,
  more: ((world: World, floor: Floor) => Promise<void>)[],
): Promise<void> {
  const world = await withOpenNebula({ watchInterval: '10s' });
  const { site, providers } = world;
  try {
    site.configure({ one: providers.one });
    const temporal = await site.startOutsideTemporal();
    const floor = await measureFloor(site, temporal);
    const [worker, api] = await Promise.all([site.start('worker'), site.start('api')]);
    await measureLifecycles(world, count, floor, {
      Temporal: temporal,
      'the worker': worker,
      'the API': api,
    });
    for (const each of more) await each(world, floor);
  } finally {
    await world.close();
  }
}

async function measureLifecycles(
  world: World,
  count: number,
  floor: Floor,
  processes: Record<string, Running>,
): Promise<void> {
  await perSecond(Math.min(WARM_UP, count), (index) => live(world, `warm-${index}`));
  const reportCoreTime = countCoreTime(processes);
  const value = await perSecond(count, (index) => live(world, `brief-${index}`));
  report({ name: `Whole lifecycles: ${count}, 25 at a time`, value, unit: '/s', least: 0.3 * floor.rate });
  report({ name: '  of the floor', value: value / floor.rate, unit: 'times' });
  reportCoreTime(count);
}

async function measureUndo(world: World, { latencyMs }: Floor): Promise<void> {
  const all: number[] = [];
  while (all.length < 100) {
    all.push(...(await undoLatencies(world, await makeStuck(world, `idle-${all.length}`, 10))));
  }
  const name = 'DELETE to the first undo call, median of 100';
  report({ name, value: median(all), unit: 'ms', target: latencyMs });
  report({ name: '  p99', value: all.toSorted((a, b) => a - b)[98]!, unit: 'ms', target: 4 * latencyMs });
}

async function measureUndoAmongStuck(world: World, { latencyMs }: Floor): Promise<void> {
  const stuck = await makeStuck(world, 'stuck', STUCK + 21);
  // Until then their waits are young, and come back once more.
  await sleep(20_000);
  const value = median(await undoLatencies(world, stuck.slice(0, 21)));
  report({ name: `  with ${STUCK} creates stuck, median of 21`, value, unit: 'ms', target: latencyMs });
}
