// What a large pool costs while it waits to grow old, and while it waits for its window.
import { setTimeout as sleep } from 'node:timers/promises';
import { poolManifest } from '../test/support/pools';
import { freePort } from '../test/support/ports';
import { until } from '../test/support/waiting';
import { onOne, withOpenNebula } from '../test/support/with-opennebula';
import { AGE_STEP_MS, exportOfSize, importFile } from './copies';
import { report } from './figures';
import { metricOf, WORKFLOW_TASKS } from './usage';

const SIZE = Number(process.env.TENURE_BENCH_MACHINES ?? 2_000);
const POOL = 'patient';
const WATCH_MS = 10_000;
const PATIENCE_MS = 300_000;
/** A pool that is not quiet after so many spells of 5 s is measured as it is. */
const SPELLS = 12;

export async function upkeep(): Promise<void> {
  const world = await withOpenNebula({ watchInterval: `${WATCH_MS}ms` });
  const { site, providers } = world;
  const { pools, installation } = site.tenure;
  try {
    const workerListen = `127.0.0.1:${await freePort()}`;
    site.configure({ one: providers.one }, undefined, undefined, { workerListen });
    const windows = [{ schedule: `0 2 * * ${(new Date().getUTCDay() + 3) % 7}`, duration: '4h' }];
    // A maxAge must be longer than this timeout, and the first measurement alone takes longer.
    const template = onOne({ timeouts: { create: '30s' } });
    const put = (replicas: number, maxAge: string): Promise<unknown> =>
      pools.put(poolManifest(POOL, { replicas, maxAge, windows, template }));
    const began = Date.now();
    const file = await exportOfSize(world, SIZE, async () => {
      await put(1, '30d');
      await pools.waitUntilSettled(POOL);
      return until(async () => (await site.tenure.machines.list({ phase: 'Running' }))[0]);
    });
    await site.startOutsideTemporal();
    await importFile(world, file);
    await Promise.all([site.start('worker'), site.start('api')]);

    const tasks = (): Promise<number> => metricOf(workerListen, WORKFLOW_TASKS);
    const tasksWithin = async (ms: number): Promise<number> => {
      const before = await tasks();
      await sleep(ms);
      return (await tasks()) - before;
    };
    const measure = async (what: string): Promise<void> => {
      for (let spell = 0; spell < SPELLS; spell++) if ((await tasksWithin(5_000)) === 0) break;
      const name = `Workflow tasks in 30 s, while a pool of ${SIZE} waits ${what}`;
      report({ name, value: await tasksWithin(3 * WATCH_MS), unit: '', target: 0 });
    };

    // An import ends in a pause, which lasts until the records have been compared with the platform.
    await until(async () => (await tasks()) >= SIZE && !(await installation.get()).paused, PATIENCE_MS);
    await until(async () => (await pools.get(POOL)).status.ready === SIZE, PATIENCE_MS);
    await measure('to grow old');

    // Half the machines are older than this, and the others pass that age one by one during the measurement.
    await put(SIZE, `${Math.floor((Date.now() - began + (SIZE / 2) * AGE_STEP_MS) / 1_000)}s`);
    await until(async () => (await pools.get(POOL)).status.window?.isIdle, PATIENCE_MS);
    await measure('for its window');
  } finally {
    await world.close();
  }
}
