import { setTimeout as sleep } from 'node:timers/promises';
import type { Fault } from '../stand-ins/opennebula/server';
import type { Program } from '../support/program';
import type { Dice } from './dice';
import type { Stage } from './stage';

/** Longer than an activity's heartbeat timeout, so that its work is given to the other worker. */
const LONG_STOP_MS = 13_000;
/** Longer than the provider's timeout in this campaign. */
const LATE_MS = 6_000;

/** Starts Temporal, the API and two workers. Returns how to go on killing and stopping them. */
export async function startProcesses(stage: Stage) {
  const { site } = stage.world;
  const temporal = await site.startOutsideTemporal();
  const roles = ['api', 'worker', 'worker'] as const;
  const programs: Program[] = await Promise.all(roles.map((role) => site.start(role)));
  const busy = new Set<number>();

  async function strike(index: number, stopMs: number | undefined) {
    const role = roles[index] ?? 'temporal';
    const child = (programs[index] ?? temporal).child!;
    stage.tell('*', `${role} ${index} is ${stopMs ? `stopped for ${stopMs} ms` : 'killed'}`);
    if (child.kill(stopMs ? 'SIGSTOP' : 'SIGKILL')) stage.count(`${stopMs ? 'stops' : 'kills'} of ${role}`);
    if (stopMs) return void (await sleep(stopMs).then(() => child.kill('SIGCONT')));
    // The embedded server starts itself again. The others end if they find no Temporal as they start.
    if (role === 'temporal') return;
    await programs[index]!.ended;
    while (!programs[index]!.alive) {
      programs[index] = await site.start(role).catch(() => programs[index]!);
    }
  }

  return async (dice: Dice, everyMs: number) => {
    const strikes: Promise<unknown>[] = [];
    for (await sleep(everyMs); stage.stormy; await sleep(everyMs / 2 + dice.below(everyMs))) {
      const index = dice.pick([0, 0, 1, 1, 2, 2, 3]);
      const stopMs = dice.percent(80)
        ? undefined
        : roles[index] === 'worker'
          ? LONG_STOP_MS
          : 1_000 + dice.below(4_000);
      if (busy.has(index)) continue;
      busy.add(index);
      strikes.push(strike(index, stopMs).finally(() => busy.delete(index)));
    }
    await Promise.all(strikes);
  };
}

/** Makes the provider's calls fail, hang, land late and lose their replies, and its reads lag and skip. */
export function troubleProvider(stage: Stage, dice: Dice) {
  const { one } = stage.world;
  const faults: Record<string, Fault> = {
    fails: { fails: { code: 0x2000, message: 'No leader.' } },
    'is dropped': { fails: 'connection' },
    'is throttled': { fails: { http: 429 } },
    hangs: { repliesAfter: () => sleep(LATE_MS) },
    'lands late': { landsAfter: () => sleep(LATE_MS + dice.below(LATE_MS)) },
    'loses its reply': { losesReply: true },
  };
  one.mischief = ({ method, vm }) => {
    if (!stage.stormy || !dice.percent(method === 'one.template.instantiate' ? 12 : 2)) return undefined;
    const kind = dice.pick(Object.keys(faults));
    stage.count('provider faults');
    if (vm) stage.tell(vm, `${method} ${kind}`);
    return faults[kind];
  };
  one.listeners.push((vm) => {
    if (vm.state !== 'HOLD' || !vm.single('TENURE_NAME')) return;
    vm.behaviour.stays = { SHUTDOWN: dice.pick([5, 5, 500, 2_000]), PROLOG: dice.pick([5, 5, 800]) };
    if (dice.percent(5)) vm.behaviour.shutdownFailures = 1;
    if (dice.percent(5)) vm.hiddenUntil = Date.now() + dice.below(4_000);
  });
  one.skips = () => stage.stormy && dice.percent(3);
}
