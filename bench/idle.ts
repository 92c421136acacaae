// What an idle fleet costs at two sizes. Each fleet is imported, which is much quicker than creating it.
import { setTimeout as sleep } from 'node:timers/promises';
import { freePort } from '../test/support/ports';
import { until } from '../test/support/waiting';
import { onOne, withOpenNebula } from '../test/support/with-opennebula';
import { exportOfSize, importFile } from './copies';
import { median, report, samples, timed } from './figures';
import { untilTerminate } from './rig';
import { metricOf, usageOf, WORKFLOW_TASKS } from './usage';

const LARGE = Number(process.env.TENURE_BENCH_MACHINES ?? 20_000);
const WATCH_MS = 30_000;
const UNITS = {
  "the Temporal worker's memory": 'MB',
  "the API's memory": 'MB',
  "Temporal's memory": 'MB',
  'a page of 100, median of 21': 'ms',
  'the whole list': 'ms',
  "a killed Temporal worker's restart to its first delete's call": 'ms',
};
type Costs = Record<keyof typeof UNITS, number>;

export async function idle(): Promise<void> {
  const [small, large] = [await measure(LARGE / 10), await measure(LARGE)];
  for (const what of Object.keys(UNITS) as (keyof Costs)[]) {
    report({ name: `Growth of ${what}`, value: large[what] / small[what], unit: 'times', target: 10 });
  }
}

async function measure(size: number): Promise<Costs> {
  const world = await withOpenNebula({ watchInterval: `${WATCH_MS}ms` });
  const { site, providers } = world;
  try {
    const workerListen = `127.0.0.1:${await freePort()}`;
    site.configure({ one: providers.one }, undefined, undefined, { workerListen });
    const file = await exportOfSize(world, size, () => site.running('node-0', onOne()));
    const temporal = await site.startOutsideTemporal();
    const importMs = await timed(() => importFile(world, file));
    report({ name: `Importing ${size} machines`, value: importMs / 1_000, unit: 's' });

    const [worker, api] = await Promise.all([site.start('worker'), site.start('api')]);
    const tasks = (): Promise<number> => metricOf(workerListen, WORKFLOW_TASKS);
    const tasksWithin = async (ms: number): Promise<number> => {
      const before = await tasks();
      await sleep(ms);
      return (await tasks()) - before;
    };
    const firstTasksMs = await timed(() =>
      until(async () => (await tasks()) >= size && (await tasksWithin(5_000)) === 0, 3_600_000),
    );
    report({ name: '  until each has had its first workflow task', value: firstTasksMs / 1_000, unit: 's' });
    report({
      name: '  workflow tasks in two watch intervals after that',
      value: await tasksWithin(2 * WATCH_MS),
      unit: '',
      target: 0,
    });

    const { machines } = site.tenure;
    const costs: Costs = {
      'a page of 100, median of 21': median(
        await samples(21, () => timed(() => machines.page({ limit: 100 }))),
      ),
      'the whole list': await timed(async () => {
        const { length } = await machines.list({ phase: 'Running' });
        if (length !== size) throw new Error(`Only ${length} machines are Running.`);
      }),
      "the Temporal worker's memory": usageOf(worker).megabytes,
      "the API's memory": usageOf(api).megabytes,
      "Temporal's memory": usageOf(temporal).megabytes,
      "a killed Temporal worker's restart to its first delete's call": await worker
        .stop('SIGKILL')
        .then(() =>
          untilTerminate(world, 'node-1', () =>
            Promise.all([site.start('worker'), until(() => machines.delete('node-1'))]),
          ),
        ),
    };
    for (const [what, value] of Object.entries(costs)) {
      report({ name: `  ${what}`, value, unit: UNITS[what as keyof Costs] });
    }
    return costs;
  } finally {
    await world.close();
  }
}
