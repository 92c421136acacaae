import type { MaintenanceAction } from '../../../../model/kinds/operations';
import { hooksOf } from '../../../../model/machine/record';
import type { MachineRecord } from '../../../../model/stored/machine';
import { kernel, SECOND } from '../../kernel';
import type { Actions, Turn } from '../action';
import { registerCluster } from './clusters';
import { drawSettingsEdit, edit, keepFile, think } from './edits';
import { drawMachineSpec, drawUserData, fileOf } from './manifests';
import {
  drawFate,
  drawPrecondition,
  isCrowded,
  isPaused,
  isSparse,
  pickMachine,
  subjectsOf,
} from './targets';
import { persist, somebody, withOptions } from './tokens';

/** Few names, so that a successor often has to queue. The last is also one that an ordinal pool wants. */
const NAMES = [...Array.from({ length: 14 }, (_, index) => `vm-${index + 1}`), 'db-2'];

async function createMachine(turn: Turn, name: string) {
  const { world, random, say } = turn;
  const [who, spec] = [somebody(turn), drawMachineSpec(turn)];
  const options = { idempotencyKey: random.chance(0.4) ? random.uuid() : undefined };
  const file = keepFile(world, fileOf(turn, 'Machine', name, spec));
  const where = [spec.provider, spec.cluster, spec.addressPool].filter(Boolean).join(', ');
  say(`${who.name} creates machine ${name} (${where})${withOptions(options)}`, name);
  const create = () => persist(turn, () => who.tenure.machines.create(file as never, options));
  if (!options.idempotencyKey || random.chance(0.85)) return create();

  // A script that has lost the answer asks again, perhaps while the first request is still under way.
  const later = kernel.sleep(random.spread(1, 30 * SECOND)).then(create);
  const answers = await Promise.allSettled([create(), later]);
  const uids = answers.flatMap((each) => (each.status === 'fulfilled' ? each.value.metadata.uid : []));
  if (new Set(uids).size > 1) world.violate('idempotency', `One key has made ${uids.join(' and ')}.`, name);
  return later;
}

export async function deleteMachine(turn: Turn, machine: MachineRecord, fate: object = drawFate(turn)) {
  const { random, say } = turn;
  const [who, { name }] = [somebody(turn), machine.metadata];
  const shrink = random.chance(machine.owner ? 0.3 : 0.005);
  const options = { ...drawPrecondition(turn, machine), shrink, ...fate };
  say(`${who.name} deletes machine ${name}${withOptions(options)}`, ...subjectsOf(machine));
  if (random.chance(0.15)) await think(turn);
  return persist(turn, () => who.tenure.machines.delete(name, options));
}

/** Returns the machine's record as it was before. */
async function maintain(turn: Turn, action: MaintenanceAction) {
  const machine = pickMachine(turn, ({ status: { phase, maintenance } }) => {
    if (phase !== 'Running') return 0.03;
    return action === 'uncordon' && !maintenance ? 0.05 : 1;
  });
  if (!machine) return;
  const [who, { name }] = [somebody(turn, 'operator'), machine.metadata];
  const force = action !== 'uncordon' && turn.random.chance(0.2);
  const options = { uid: drawPrecondition(turn, machine).uid, force };
  turn.say(`${who.name} asks to ${action} machine ${name}${withOptions(options)}`, ...subjectsOf(machine));
  await persist(turn, () => who.tenure.machines.maintain(name, action, options));
  return machine;
}

export const machineActions: Actions = {
  createMachine: {
    weight: 20,
    isEssential: true,
    async run(turn) {
      const { world, random } = turn;
      if (isCrowded(world)) return;
      if (world.records.clusters.size === 0) await registerCluster(turn);
      const holders = [...world.records.machines.values()].filter(({ deletion }) => !deletion);
      const taken = new Set(holders.map(({ metadata }) => metadata.name));
      return createMachine(
        turn,
        random.weighted(NAMES, (name) => (taken.has(name) ? 0.03 : 1))!,
      );
    },
  },

  deleteMachine: {
    weight: 20,
    isEssential: true,
    run(turn) {
      if (isSparse(turn.world) && turn.random.chance(0.7)) return;
      // A create that a pause or a move has caught in mid-flight is a rare chance.
      const unfinished = isPaused(turn.world) || turn.world.supervisor.isHeld ? 5 : 0.15;
      const machine = pickMachine(turn, ({ deletion, owner, spec, status }) => {
        if (deletion || spec.protected) return 0.1;
        return (owner ? 0.35 : 1) * (status.phase === 'Provisioning' ? unfinished : 1);
      });
      return machine && deleteMachine(turn, machine);
    },
  },

  replaceMachine: {
    weight: 2,
    async run(turn) {
      const machine = pickMachine(turn, ({ owner }) => (owner ? 0 : 1));
      if (!machine) return;
      await deleteMachine(turn, machine);
      return createMachine(turn, machine.metadata.name);
    },
  },

  editMachine: {
    weight: 2,
    run(turn) {
      const name = pickMachine(turn)?.metadata.name;
      if (!name) return;
      const { what, change } = turn.random.chance(0.95)
        ? drawSettingsEdit(turn)
        : {
            what: 'user data',
            change: (spec: object) => Object.assign(spec, { userData: drawUserData(turn) }),
          };
      return edit(turn, { kind: 'Machine', name, what }, change);
    },
  },

  drainMachine: { weight: 2, run: (turn) => maintain(turn, 'drain') },

  /** Careful people drain a node first, and delete it once they have looked. */
  retireMachine: {
    weight: 1.5,
    async run(turn) {
      const machine = await maintain(turn, 'drain');
      await kernel.sleep(turn.random.spread(SECOND, 60 * SECOND));
      return machine && deleteMachine(turn, machine);
    },
  },

  uncordonMachine: { weight: 1, run: (turn) => maintain(turn, 'uncordon') },
  rebootMachine: { weight: 1.5, run: (turn) => maintain(turn, 'reboot') },

  releaseHook: {
    weight: 0.7,
    run(turn) {
      const machine = pickMachine(turn, ({ spec }) => hooksOf(spec)?.length ?? 0);
      if (!machine) return;
      const [who, { name }, hook] = [
        somebody(turn),
        machine.metadata,
        turn.random.pick(hooksOf(machine.spec)!)!,
      ];
      const { uid } = drawPrecondition(turn, machine);
      turn.say(`${who.name} releases the hook ${hook} of machine ${name}${withOptions({ uid })}`, name);
      return persist(turn, () => who.tenure.machines.releaseHook(name, hook, { uid }));
    },
  },
};
