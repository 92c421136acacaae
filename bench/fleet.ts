// Speed against Temporal's own floor, and what changes between 500 and 5,000 machines. Each role has its own process.
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Machine } from '../client';
import { freePort } from '../test/support/ports';
import type { Program } from '../test/support/program';
import { until } from '../test/support/waiting';
import { onOne, stuckOnOne, withOpenNebula } from '../test/support/with-opennebula';
import { median, perSecond, report, samples, timed } from './figures';
import { measureFloor } from './floor';

type World = Awaited<ReturnType<typeof withOpenNebula>>;

const [SMALL, STUCK] = [500, 1_000];
const LARGE = Number(process.env.TENURE_BENCH_MACHINES ?? 5_000);
const IDLE_MS = 60_000;
const WATCH_MS = 10_000;
const PATIENCE_MS = 900_000;

export async function fleet(): Promise<void> {
  const world = await withOpenNebula({ watchInterval: `${WATCH_MS}ms` });
  const { site, one, providers } = world;
  try {
    const workerListen = `127.0.0.1:${await freePort()}`;
    site.configure({ one: providers.one });
    site.write('tenure.yaml', `${readFileSync(`${site.dir}/tenure.yaml`)}workerListen: ${workerListen}\n`);
    await site.startOutsideTemporal();
    const floor = await measureFloor(site);
    const [worker] = await Promise.all([site.start('worker'), site.start('api')]);

    const rate = await perSecond(150, async (index) => {
      await site.delete(await bringUp(world, `brief-${index}`));
      await site.temporal.workflow.getHandle(`machine/brief-${index}`).result();
    });
    report({ name: 'Whole lifecycles: 150, 25 at a time', value: rate, unit: '/s', least: 0.4 * floor.rate });

    const idle: number[] = [];
    while (idle.length < 100) {
      idle.push(...(await undoLatencies(world, await makeStuck(world, `idle-${idle.length}`, 10))));
    }
    report({
      name: 'DELETE to the first undo call, median of 100',
      value: median(idle),
      unit: 'ms',
      target: floor.latencyMs,
    });
    report({
      name: '  p99',
      value: idle.toSorted((a, b) => a - b)[98]!,
      unit: 'ms',
      target: 4 * floor.latencyMs,
    });

    const empty = usageOf(worker).megabytes;
    const small = await grow(world, worker, 0, SMALL);

    const stuck = await makeStuck(world, 'stuck', STUCK + 21);
    // Until then their waits are young, and come back once more.
    await sleep(20_000);
    const busy = median(await undoLatencies(world, stuck.slice(0, 21)));
    report({
      name: `DELETE to the first undo call with ${STUCK} creates stuck, median of 21`,
      value: busy,
      unit: 'ms',
      target: 2 * median(idle),
    });
    for (const vm of one.vms.values()) vm.guestAddresses = '127.19.0.1';
    await until(
      async () => (await site.tenure.machines.page({ phase: 'Provisioning', limit: 1 })).items.length === 0,
      PATIENCE_MS,
    );

    const large = await grow(world, worker, SMALL + STUCK, LARGE);
    report({
      name: '  time for each machine, against the first',
      value: large.msEach / small.msEach,
      unit: 'times',
      target: 1.5,
    });
    report({
      name: '  a page, against the first',
      value: large.pageMs / small.pageMs,
      unit: 'times',
      target: 2,
    });
    const growth = (large.megabytes - empty) / LARGE / ((small.megabytes - empty) / SMALL);
    report({
      name: '  added memory for each machine, against the first',
      value: growth,
      unit: 'times',
      target: 1.5,
    });

    await measureIdle(world, worker, workerListen);
    await worker.stop('SIGKILL');
    const began = Date.now();
    await site.start('worker');
    await until(() => site.tenure.machines.delete('node-0'));
    const { at } = await terminateOf(world, 'node-0');
    report({
      name: "A killed worker's restart to its first delete's call",
      value: at - began,
      unit: 'ms',
      target: 5_000,
    });
  } finally {
    await world.close();
  }
}

/** It asks Tenure nothing until the VM runs, so that polling takes little from what is measured. */
async function bringUp({ site, one }: World, name: string): Promise<Machine> {
  const booted = new Promise((resolve) => {
    const listener: (typeof one.listeners)[0] = (vm) => {
      if (vm.name === name && vm.state === 'RUNNING') {
        resolve(one.listeners.splice(one.listeners.indexOf(listener), 1));
      }
    };
    one.listeners.push(listener);
  });
  const machine = await site.create(name, onOne());
  await booted;
  await site.temporal.workflow.getHandle(`create/${machine.metadata.uid}`).result();
  return machine;
}

async function makeStuck({ site }: World, prefix: string, count: number): Promise<Machine[]> {
  const machines: Machine[] = [];
  await perSecond(count, async (index) => {
    const machine = await site.create(`${prefix}-${index}`, stuckOnOne({ timeouts: { create: '24h' } }));
    while (!(await site.read(machine)).status.waitingFor.includes('get an address')) await sleep(1_000);
    machines.push(machine);
  });
  return machines;
}

const terminateOf = ({ one }: World, name: string): Promise<{ at: number }> =>
  until(() => one.callsAbout(name).find(({ args }) => args[0] === 'terminate-hard'));

function undoLatencies(world: World, machines: Machine[]): Promise<number[]> {
  return samples(machines.length, async (index) => {
    const { name } = machines[index]!.metadata;
    const asked = Date.now();
    await world.site.delete(machines[index]!);
    const { at } = await terminateOf(world, name);
    await world.site.temporal.workflow.getHandle(`machine/${name}`).result();
    return at - asked;
  });
}

async function grow(
  world: World,
  worker: Program,
  from: number,
  to: number,
): Promise<Record<'msEach' | 'pageMs' | 'megabytes', number>> {
  const add = (first: number, count: number): Promise<number> =>
    perSecond(count, (index) => bringUp(world, `node-${first + index}`), 100);
  await add(from, to - SMALL - from);
  const msEach = 1_000 / (await add(to - SMALL, SMALL));
  await sleep(WATCH_MS);
  const pageMs = median(await samples(9, () => timed(() => world.site.tenure.machines.page({ limit: 100 }))));
  const { megabytes } = usageOf(worker);
  report({ name: `At ${to} machines: each of the last ${SMALL}, 100 at a time`, value: msEach, unit: 'ms' });
  report({ name: '  a page of 100, median of 9', value: pageMs, unit: 'ms' });
  report({ name: "  the worker's memory", value: megabytes, unit: 'MB' });
  return { msEach, pageMs, megabytes };
}

async function measureIdle({ one }: World, worker: Program, address: string): Promise<void> {
  const read = async (): Promise<Record<'tasks' | 'lists' | 'calls' | 'seconds', number>> => {
    const lines = (await (await fetch(`http://${address}/metrics`)).text()).split('\n');
    const sum = (pattern: RegExp): number =>
      lines.reduce((total, line) => total + (pattern.test(line) ? Number(line.split(' ').at(-1)) : 0), 0);
    return {
      tasks: sum(/^temporal_workflow_task_queue_poll_succeed/),
      lists: sum(/^tenure_provider_call_duration_seconds_count.*"list"/),
      calls: one.calls.length,
      seconds: usageOf(worker).seconds,
    };
  };
  await sleep(3 * WATCH_MS);
  const before = await read();
  await sleep(IDLE_MS);
  const after = await read();
  report({
    name: 'Idle for a minute: workflow tasks',
    value: after.tasks - before.tasks,
    unit: '',
    target: 0,
  });
  report({
    name: '  lists of the provider',
    value: after.lists - before.lists,
    unit: '',
    target: IDLE_MS / WATCH_MS,
  });
  report({ name: '  calls that those took', value: after.calls - before.calls, unit: '' });
  report({
    name: "  the worker's share of a core",
    value: ((after.seconds - before.seconds) * 100_000) / IDLE_MS,
    unit: '%',
    target: 5,
  });
  report({ name: "  the worker's memory", value: usageOf(worker).megabytes, unit: 'MB', target: 500 });
}

function usageOf({ child }: Program): { seconds: number; megabytes: number } {
  const stat = readFileSync(`/proc/${child.pid}/stat`, 'utf8').split(') ')[1]!.split(' ').map(Number);
  return { seconds: (stat[11]! + stat[12]!) / 100, megabytes: (stat[21]! * 4_096) / 1e6 };
}
