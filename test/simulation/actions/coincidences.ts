// Most destructions without a proof need two things to happen to one machine within seconds. Turns that are drawn one by
// one seldom meet like that, so these take their actions in a row, and aim them all at one machine.
import { isServer } from '../../../model/machine/roles';
import type { MachineSpec } from '../../../model/machine/schema';
import { kernel, MINUTE, SECOND } from '../kernel';
import type { Random } from '../kernel/random';
import { decode } from '../temporal/payloads';
import type { Action, Actions, Turn } from './action';
import { apiServerActions } from './api-servers';
import { consoleActions } from './console';
import { kubectlActions } from './kubectl';
import { kubeletActions } from './kubelets';
import { adoptHost, deleteOrphan } from './people/adoptions';
import { clusterActions } from './people/clusters';
import { deleteMachine, machineActions } from './people/machines';
import { poolActions } from './people/pools';
import { pickMachine } from './people/targets';
import { somebody, tolerating } from './people/tokens';
import { platformFaults } from './platform-faults';
import { restoreActions } from './restores';
import { strayActions } from './strays';
import { temporalUiActions } from './temporal-ui';
import { zoneActions } from './zones';

/** Each is something that leaves Tenure with an outdated or a missing fact. Its actions come one after the other. */
const SETBACKS: (Action | undefined)[][] = [
  [temporalUiActions.terminateWorkflow],
  [temporalUiActions.terminateWorkflow],
  [temporalUiActions.resetWorkflow],
  [apiServerActions.stopApiServer],
  [apiServerActions.forbidTenure],
  [kubectlActions.deleteNode, kubectlActions.runUnmanagedPod],
  [machineActions.drainMachine, kubectlActions.borrowNode],
  [kubeletActions.skewClock],
  [zoneActions.cutOffHost],
  [zoneActions.silenceZone],
  [consoleActions.stopHost],
  [platformFaults.platformAway],
];

/** Each is something that a pool has to sit out, at least for a while. */
const TROUBLES = [
  kubeletActions.skewClock,
  kubeletActions.breakKubelet,
  kubeletActions.flapKubelet,
  kubectlActions.deleteNode,
  zoneActions.cutOffHost,
  zoneActions.silenceZone,
];

/** Who has seen the setback is readier than others to take a last resort. */
const giveUp: Action = {
  weight: 0,
  run(turn) {
    const machine = pickMachine(turn);
    return machine && deleteMachine(turn, machine, { force: turn.random.chance(0.5), abandon: true });
  },
};

const REQUESTS: [Action | undefined, weight: number][] = [
  [machineActions.deleteMachine, 12],
  [giveUp, 3],
  [machineActions.rebootMachine, 1],
  [poolActions.scalePool, 1],
  [clusterActions.deleteCluster, 2],
  [undefined, 3],
];

const pause = (random: Random, shortestMs: number) => kernel.sleep(random.spread(shortestMs, 10 * SECOND));

async function inTurn(turn: Turn, actions: (Action | undefined)[]) {
  for (const [index, action] of actions.entries()) {
    if (index > 0) await pause(turn.random, SECOND);
    await tolerating(turn.world, Promise.resolve(action?.run(turn)));
  }
}

export const coincidences: Actions = {
  askAfterSetback: {
    weight: 11,
    isEssential: true,
    async run(turn) {
      const { world, random } = turn;
      // The rarer a kind of machine is, the more often one is drawn.
      const isRare = ({ adopt, provider }: MachineSpec) =>
        adopt ?? world.platforms.get(provider)!.capacity < Infinity;
      const machine = pickMachine(turn, ({ status, spec, owner }) =>
        status.phase === 'Running' ? (isRare(spec) ? 6 : owner ? 2 : 1) : 0,
      );
      if (!machine) return;
      const { metadata, owner, spec } = machine;
      const aimed = { ...turn, aim: [metadata.name, owner?.name, spec.cluster, spec.provider] };
      await inTurn(aimed, random.pick(SETBACKS)!);
      await pause(random, 10);
      return random.weighted(REQUESTS, ([, weight]) => weight)![0]?.run(aimed);
    },
  },

  /** Few Nodes are a pool's, and a request mostly follows their setbacks before the pool has had to decide anything. */
  leaveTroubleToPool: {
    weight: 3,
    isEssential: true,
    run(turn) {
      const machine = pickMachine(turn, ({ status, spec, owner }) =>
        Number(Boolean(status.phase === 'Running' && !status.maintenance && owner && spec.cluster)),
      );
      return machine && turn.random.pick(TROUBLES)!.run({ ...turn, aim: [machine.metadata.name] });
    },
  },

  /** Whoever asks does not know that the pool's workflow has just been terminated. */
  askTerminatedPool: {
    weight: 1.2,
    isEssential: true,
    async run(turn) {
      const { random } = turn;
      const machine = pickMachine(turn, ({ owner, deletion }) => Number(Boolean(owner && !deletion)));
      if (!machine?.owner) return;
      const aimed = { ...turn, aim: [machine.owner.name] };
      temporalUiActions.terminateWorkflow!.run(aimed);
      await kernel.sleep(random.spread(1, SECOND));
      return random.chance(0.7)
        ? deleteMachine(turn, machine, { shrink: random.chance(0.7) })
        : poolActions.scalePool!.run(aimed);
    },
  },

  /** Of the many calls in a platform's bad minute, few are creates. */
  createWhileCallsLandLate: {
    weight: 2,
    isEssential: true,
    run(turn) {
      const { world, random, say } = turn;
      const { temporal } = world.tenure;
      say("the next create's call to its platform lands late");
      const forget = temporal.on('activity', (_, { type, args }) => {
        const platform = type === 'createInstance' && world.platforms.get(decode(args[0]).provider);
        if (!platform) return;
        forget();
        platform.link.mishaps = { lostReply: 0, slow: 0, late: 0.7 };
        world.lasting(random.spread(100, SECOND), () => platform.link.endMishaps());
      });
      world.lasting(MINUTE, forget);
    },
  },

  /** A server is switched off, is removed from its cluster, and is switched on again. */
  removeHostThatIsOff: {
    weight: 1.5,
    async run(turn) {
      const { world, random, say } = turn;
      const hosts = [...world.kubelets.keys()].filter((each) => each.isBareMetal && each.isOn);
      const host = random.pick(hosts);
      const machine = world.records.machines.get(host?.tags?.uid ?? '');
      if (!host || machine?.status.phase !== 'Running' || isServer(machine.spec.roles)) return;
      const { console } = world.platforms.get(host.provider)!;
      say(`a person switches ${host} off`, host.name, machine.metadata.name);
      console.stop(host, 'person');
      world.lasting(random.spread(MINUTE, 30 * MINUTE), () => console.start(host));
      await pause(random, 10);
      return deleteMachine(turn, machine);
    },
  },

  /** One person takes an orphan back, while another still has it on their screen. */
  deleteWhatWasJustAdopted: {
    weight: 1.2,
    isEssential: true,
    async run(turn) {
      const { world, random } = turn;
      await strayActions.makeOrphan!.run(turn);
      const orphans = [...world.hosts].filter(
        ({ tags }) => tags?.installation === world.installation && !world.records.machines.has(tags.uid),
      );
      // A node keeps its name, and only another VM can be adopted under a new one.
      const host = random.weighted(orphans, (each) => (world.kubelets.has(each) ? 1 : 5));
      if (!host) return;
      const orphan = { ...host.tags!, provider: host.provider, instanceId: host.id };
      // Its provider's watcher has to list it first.
      await kernel.sleep(12 * SECOND);
      await adoptHost(turn, somebody(turn), host);
      await pause(random, 10);
      return deleteOrphan(turn, orphan);
    },
  },

  /** Somebody gives up on a machine that a move has caught in the middle of its create. */
  moveDuringCreate: {
    weight: 0.6,
    async run(turn) {
      const { world, random } = turn;
      const unfinished = () =>
        [...world.records.machines.values()].filter(({ status }) => status.phase === 'Provisioning');
      if (unfinished().length === 0) return;
      await restoreActions.moveInstallation!.run(turn);
      await kernel.sleep(random.spread(1, SECOND));
      await Promise.all(unfinished().map((machine) => tolerating(world, deleteMachine(turn, machine))));
    },
  },
};
