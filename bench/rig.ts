// How the fleet is driven. It asks Tenure as little as it can, so that polling takes little from what is measured.
import { setTimeout as sleep } from 'node:timers/promises';
import { type Machine, TenureError } from '../client';
import { eventually, until } from '../test/support/waiting';
import { onOne, stuckOnOne, type withOpenNebula } from '../test/support/with-opennebula';
import { perSecond, samples } from './figures';

export type World = Awaited<ReturnType<typeof withOpenNebula>>;

/** A request that got no answer in time may have counted. */
function create({ site }: World, name: string, spec: object): Promise<Machine> {
  return eventually(() =>
    site.create(name, spec).catch((error: unknown) => {
      if (error instanceof TenureError && error.status === 409) return site.tenure.machines.get(name);
      throw error;
    }),
  );
}

async function follow(
  { site }: World,
  machine: Machine,
  wanted: (status: Machine['status']) => boolean,
): Promise<void> {
  do await sleep(500);
  while (!wanted((await eventually(() => site.read(machine))).status));
}

/** Resolves when its create has ended. */
export async function bringUp(world: World, name: string): Promise<Machine> {
  const { site, one } = world;
  const booted = new Promise((resolve) => {
    const listener: (typeof one.listeners)[0] = (vm) => {
      if (vm.name === name && vm.state === 'RUNNING') {
        resolve(one.listeners.splice(one.listeners.indexOf(listener), 1));
      }
    };
    one.listeners.push(listener);
  });
  const machine = await create(world, name, onOne());
  await booted;
  await site.temporal.workflow.getHandle(`create/${machine.metadata.uid}`).result();
  return machine;
}

/** From the request, through Running, to the end of the name's workflow. */
export async function live(world: World, name: string): Promise<void> {
  const machine = await bringUp(world, name);
  await follow(world, machine, ({ phase }) => phase === 'Running');
  await eventually(() => world.site.delete(machine));
  await world.site.temporal.workflow.getHandle(`machine/${name}`).result();
}

export async function makeStuck(world: World, prefix: string, count: number): Promise<Machine[]> {
  const machines: Machine[] = [];
  await perSecond(count, async (index) => {
    const machine = await create(world, `${prefix}-${index}`, stuckOnOne({ timeouts: { create: '24h' } }));
    await until(() => world.one.boots(machine.metadata.name));
    await follow(world, machine, ({ waitingFor }) => waitingFor.includes('get an address'));
    machines.push(machine);
  });
  return machines;
}

/** Milliseconds from now until the provider is asked to terminate the VM of that name. */
export async function untilTerminate(
  { one }: World,
  name: string,
  ask: () => Promise<unknown>,
): Promise<number> {
  const began = Date.now();
  await ask();
  const { at } = await until(() => one.callsAbout(name).find(({ args }) => args[0] === 'terminate-hard'));
  return at - began;
}

export function undoLatencies(world: World, machines: Machine[]): Promise<number[]> {
  return samples(machines.length, async (index) => {
    const { name } = machines[index]!.metadata;
    const latency = await untilTerminate(world, name, () => world.site.delete(machines[index]!));
    await world.site.temporal.workflow.getHandle(`machine/${name}`).result();
    return latency;
  });
}
