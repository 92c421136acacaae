// What a large pool costs while it waits to grow old, and while it waits for its window.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Pool } from '../client';
import { TestPool } from '../test/support/pools';
import { freePort } from '../test/support/ports';
import { until } from '../test/support/waiting';
import { onOne, withOpenNebula } from '../test/support/with-opennebula';
import { report } from './figures';
import { metricOf, WORKFLOW_TASKS } from './usage';

const SIZE = Number(process.env.TENURE_BENCH_MACHINES ?? 2_000);
const WATCH_MS = 10_000;
const HOUR = 3_600_000;

export async function upkeep(): Promise<void> {
  const world = await withOpenNebula({ watchInterval: `${WATCH_MS}ms` });
  const { site, providers } = world;
  try {
    const workerListen = `127.0.0.1:${await freePort()}`;
    site.configure({ one: providers.one }, undefined, undefined, { workerListen });
    await site.startOutsideTemporal();
    await Promise.all([site.start('worker'), site.start('api')]);
    const tasksWithin = async (ms: number): Promise<number> => {
      const before = await metricOf(workerListen, WORKFLOW_TASKS);
      await sleep(ms);
      return (await metricOf(workerListen, WORKFLOW_TASKS)) - before;
    };
    const measure = async (what: string): Promise<void> => {
      await until(async () => (await tasksWithin(5_000)) === 0, HOUR);
      const name = `Workflow tasks in 30 s, while a pool of ${SIZE} waits ${what}`;
      report({ name, value: await tasksWithin(3 * WATCH_MS), unit: '', target: 0 });
    };

    const [pool, began] = [new TestPool(world, 'patient'), Date.now()];
    const status = async (): Promise<Pool['status']> => (await site.tenure.pools.get(pool.name)).status;
    const windows = [{ schedule: `0 2 * * ${new Date(began + 72 * HOUR).getUTCDay()}`, duration: '4h' }];
    const spec = { replicas: SIZE, windows, template: onOne() };
    await pool.put({ ...spec, maxAge: '30d' });
    await until(async () => (await status()).settled, HOUR);
    await measure('to grow old');

    // The machines were made one after the other, so they pass this age during the measurement too. So short an age
    // needs a shorter timeout, which replaces no machine.
    const template = onOne({ timeouts: { create: '1s' } });
    await pool.put({ ...spec, template, maxAge: `${Date.now() - began}ms` });
    await until(async () => (await status()).window, HOUR);
    await measure('for its window');
  } finally {
    await world.close();
  }
}
