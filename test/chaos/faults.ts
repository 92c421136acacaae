import { setTimeout as sleep } from 'node:timers/promises';
import type { Fault } from '../stand-ins/opennebula/server';
import type { Dice } from './dice';
import type { Stage } from './stage';

/** Longer than the provider's timeout in this campaign. */
const LATE_MS = 6_000;

/** Makes the provider's calls fail, hang, land late and lose their replies, and its reads lag and skip. `harsh` makes two rare faults common. */
export function troubleProvider(stage: Stage, dice: Dice, harsh = false) {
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
    if (stage.stormy && harsh && method === 'one.template.instantiate' && dice.percent(30)) {
      return faults['lands late'];
    }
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
  one.skips = () => stage.stormy && dice.percent(harsh ? 25 : 3);
}
