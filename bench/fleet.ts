// What changes between 500 and 5,000 machines. Each role has its own process.
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { freePort } from '../test/support/ports';
import type { Program } from '../test/support/program';
import { until } from '../test/support/waiting';
import { withOpenNebula } from '../test/support/with-opennebula';
import { median, perSecond, report, samples, timed, WARM_UP } from './figures';
import { bringUp, live, untilTerminate, type World } from './rig';
import { metricOf, usageOf, WORKFLOW_TASKS } from './usage';

type Size = Record<'msEach' | 'pageMs' | 'megabytes', number>;

const LARGE = Number(process.env.TENURE_BENCH_MACHINES ?? 5_000);
const SMALL = Math.ceil(LARGE / 10);
const IDLE_MS = 60_000;
const WATCH_MS = 10_000;

export async function fleet(): Promise<void> {
  const world = await withOpenNebula({ watchInterval: `${WATCH_MS}ms` });
  const { site, providers } = world;
  try {
    const workerListen = `127.0.0.1:${await freePort()}`;
    site.configure({ one: providers.one });
    site.write('tenure.yaml', `${readFileSync(`${site.dir}/tenure.yaml`)}workerListen: ${workerListen}\n`);
    await site.startOutsideTemporal();
    const [worker] = await Promise.all([site.start('worker'), site.start('api')]);
    const empty = usageOf(worker).megabytes;

    await perSecond(WARM_UP, (index) => live(world, `warm-${index}`));
    const small = await grow(world, worker, 0, SMALL);
    compare(small, await grow(world, worker, SMALL, LARGE), empty);
    await measureIdle(world, worker, workerListen);
    await measureRestart(world, worker);
  } finally {
    await world.close();
  }
}

async function grow(world: World, worker: Program, from: number, to: number): Promise<Size> {
  const add = (first: number, count: number): Promise<number> =>
    perSecond(count, (index) => bringUp(world, `node-${first + index}`), 50);
  await add(from, to - SMALL - from);
  const msEach = 1_000 / (await add(to - SMALL, SMALL));
  await sleep(WATCH_MS);
  const pageMs = median(
    await samples(21, () => timed(() => world.site.tenure.machines.page({ limit: 100 }))),
  );
  const { megabytes } = usageOf(worker);
  report({ name: `At ${to} machines: each of the last ${SMALL}, 50 at a time`, value: msEach, unit: 'ms' });
  report({ name: '  a page of 100, median of 21', value: pageMs, unit: 'ms' });
  report({ name: "  the worker's memory", value: megabytes, unit: 'MB' });
  return { msEach, pageMs, megabytes };
}

function compare(small: Size, large: Size, emptyMegabytes: number): void {
  const added = ({ megabytes }: Size): number => megabytes - emptyMegabytes;
  const ratios: [string, number, number][] = [
    ['time for each machine', large.msEach / small.msEach, 1.5],
    ['time for a page', large.pageMs / small.pageMs, 2],
    ['added memory for each machine', added(large) / LARGE / (added(small) / SMALL), 1.5],
  ];
  for (const [what, value, target] of ratios) {
    report({ name: `  ${what}, against ${SMALL} machines`, value, unit: 'times', target });
  }
}

async function measureIdle({ one }: World, worker: Program, address: string): Promise<void> {
  const read = async (): Promise<Record<'tasks' | 'lists' | 'calls' | 'seconds', number>> => {
    return {
      tasks: await metricOf(address, WORKFLOW_TASKS),
      lists: await metricOf(address, /^tenure_provider_call_duration_seconds_count.*"list"/),
      calls: one.calls.length,
      seconds: usageOf(worker).seconds,
    };
  };
  // Until then the worker still reads the latest changes again, in case it has missed one.
  await sleep(150_000);
  const before = await read();
  await sleep(IDLE_MS);
  const after = await read();
  const spent = (what: keyof typeof after): number => after[what] - before[what];
  const share = (spent('seconds') * 100_000) / IDLE_MS;
  report({ name: 'Idle for a minute: workflow tasks', value: spent('tasks'), unit: '', target: 0 });
  report({ name: '  lists of the provider', value: spent('lists'), unit: '', target: IDLE_MS / WATCH_MS });
  report({ name: '  calls that those took', value: spent('calls'), unit: '' });
  report({ name: "  the worker's share of a core", value: share, unit: '%', target: 5 });
  report({ name: "  the worker's memory", value: usageOf(worker).megabytes, unit: 'MB', target: 500 });
}

async function measureRestart(world: World, worker: Program): Promise<void> {
  await worker.stop('SIGKILL');
  const value = await untilTerminate(world, 'node-0', () =>
    Promise.all([world.site.start('worker'), until(() => world.site.tenure.machines.delete('node-0'))]),
  );
  report({ name: "A killed worker's restart to its first delete's call", value, unit: 'ms', target: 5_000 });
}
