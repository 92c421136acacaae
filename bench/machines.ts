import { setTimeout as sleep } from 'node:timers/promises';
import type { Machine } from '../client';
import type { OpenNebula } from '../test/stand-ins/opennebula/server';
import type { Installation } from '../test/support/installation';
import { until } from '../test/support/waiting';
import { onOne, stuckOnOne, withOpenNebula } from '../test/support/with-opennebula';
import { median, report, samples, timed } from './figures';

const STUCK = 300;

export async function machines(): Promise<void> {
  const { site, one, close } = await withOpenNebula({ watchInterval: '10s' });
  try {
    const starts = await samples(3, async () => {
      await Promise.all(site.programs.map((program) => program.stop()));
      return timed(async () => {
        await site.start();
        await until(async () => (await site.request('GET', '/readyz')).ok);
      });
    });
    report({
      name: 'tenure serve is ready, slowest of 3',
      value: Math.max(...starts),
      unit: 'ms',
      target: 5_000,
    });

    const handovers = await samples(9, (index) => handover(site, one, index));
    report({
      name: "Old VM gone to its successor's create, median of 9",
      value: median(handovers),
      unit: 'ms',
      target: 1_500,
    });
    report({ name: '  the slowest', value: Math.max(...handovers), unit: 'ms', target: 1_500 });

    for (let index = 0; index < STUCK; index++) {
      await site.create(`stuck-${index}`, stuckOnOne(), { set: 'stuck' });
    }
    await until(async () => {
      const all = await site.tenure.machines.list({ labelSelector: 'set=stuck' });
      return all.filter(isStuck).length === STUCK;
    }, 300_000);

    const callsBefore = one.calls.length;
    await sleep(20_000);
    report({
      name: `Provider calls of ${STUCK} waiting machines`,
      value: (one.calls.length - callsBefore) / 20,
      unit: '/s',
      target: 2,
    });

    const lists = await samples(7, () => timed(() => site.cli('get', 'machines')));
    report({
      name: `tenure get machines, with ${STUCK + 9} machines, median of 7`,
      value: median(lists),
      unit: 'ms',
      target: 500,
    });
  } finally {
    await close();
  }
}

function isStuck({ status }: Machine): boolean {
  return status.waitingFor.includes('get an address');
}

async function handover(site: Installation, one: OpenNebula, index: number): Promise<number> {
  const name = `handover-${index}`;
  // Spread over the time between two polls.
  one.behaviours.set(name, { stays: { SHUTDOWN: 1_500 + index * 77 } });
  await site.delete(await site.running(name, onOne()));
  await site.running(name, onOne());
  const [old, successor] = one.named(name);
  return successor!.createdAt - old!.goneAt!;
}
