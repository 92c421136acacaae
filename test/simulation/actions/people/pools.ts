import type { RolloutAction } from '../../../../model/kinds/operations';
import type { File } from '../../world/people';
import type { Actions, Turn } from '../action';
import { registerCluster } from './clusters';
import { drawSettingsEdit, edit, think, write } from './edits';
import {
  drawInstance,
  drawLimits,
  drawPlacements,
  drawPoolSpec,
  drawReplicas,
  drawUserData,
  fileOf,
  writeUserDataSecret,
} from './manifests';
import { drawFate, drawPrecondition, isCrowded, pickPool, workerPools } from './targets';
import { persist, somebody, withOptions } from './tokens';

export const POOL_NAMES = ['web', 'db', 'batch', 'apps'];

const pickLivePool = (turn: Turn) => pickPool(turn, ({ deletion }) => (deletion ? 0.05 : 1));

/** Each way to change a pool's spec. The first three start a rollout. */
const CHANGES: Record<string, (turn: Turn, spec: File['spec']) => unknown> = {
  'user data': (turn, spec) => (spec.template.userData = drawUserData(turn)),
  instance(turn, { template, zones }) {
    template.instance = drawInstance(turn, turn.world.platforms.get(template.provider)!, zones ? 0.05 : 0.15);
  },
  'zones and fallbacks': (turn, spec) => Object.assign(spec, drawPlacements(turn, spec.template)),
  limits: (turn, spec) => Object.assign(spec, drawLimits(turn, spec.naming)),
  replicas: (turn, spec) => (spec.replicas = turn.random.chance(0.15) ? undefined : drawReplicas(turn, 0, 4)),
  protection: (_, spec) => (spec.protected = spec.protected ? undefined : true),
};

function steer(turn: Turn, action: RolloutAction) {
  const pool = pickPool(turn, ({ paused }) => (action === 'resume' && !paused ? 0.05 : 1));
  if (!pool) return;
  const [who, { name }, options] = [somebody(turn, 'operator'), pool.metadata, drawPrecondition(turn, pool)];
  turn.say(`${who.name} asks to ${action} the rollout of pool ${name}${withOptions(options)}`, name);
  return persist(turn, () => who.tenure.pools.rollout(name, action, options));
}

export const poolActions: Actions = {
  createPool: {
    weight: 2.5,
    isEssential: true,
    async run(turn) {
      const { world, random, say } = turn;
      if (isCrowded(world) || workerPools(world).filter(({ deletion }) => !deletion).length >= 3) return;
      if (world.records.clusters.size === 0) await registerCluster(turn);
      const name = random.weighted(POOL_NAMES, (each) => (world.records.pools.has(each) ? 0.05 : 1))!;
      const [who, spec, options] = [somebody(turn), drawPoolSpec(turn), { createOnly: random.chance(0.3) }];
      const { provider, cluster, addressPool } = spec.template;
      const what = [spec.replicas, spec.naming, provider, cluster, addressPool, spec.zones && 'zones'];
      say(
        `${who.name} applies pool ${name} (${what.filter(Boolean).join(', ')})${withOptions(options)}`,
        name,
      );
      return write(turn, who, fileOf(turn, 'Pool', name, spec), options);
    },
  },

  scalePool: {
    weight: 4,
    isEssential: true,
    async run(turn) {
      const { world, say } = turn;
      const pool = pickLivePool(turn);
      if (!pool) return;
      const [who, { name }, options] = [
        somebody(turn, 'operator'),
        pool.metadata,
        drawPrecondition(turn, pool),
      ];
      const replicas = drawReplicas(turn, 0, isCrowded(world) ? 2 : 5);
      say(`${who.name} scales pool ${name} to ${replicas}${withOptions(options)}`, name);
      await think(turn);
      return persist(turn, () => who.tenure.pools.scale(name, replicas, options));
    },
  },

  deletePool: {
    weight: 0.9,
    isEssential: true,
    async run(turn) {
      const { random, say } = turn;
      const pool = pickPool(turn, ({ deletion }) => (deletion ? 0.3 : 1));
      if (!pool) return;
      const [who, { name }] = [somebody(turn), pool.metadata];
      const maxDestroy = random.chance(0.2) ? pool.status.machines : undefined;
      const options = { ...drawPrecondition(turn, pool), ...drawFate(turn), maxDestroy };
      say(`${who.name} deletes pool ${name}${withOptions(options)}`, name);
      await think(turn);
      return persist(turn, () => who.tenure.pools.delete(name, options));
    },
  },

  changePool: {
    weight: 2.5,
    run(turn) {
      const name = pickLivePool(turn)?.metadata.name;
      const what = turn.random.weighted(Object.keys(CHANGES), (each) => (each === 'protection' ? 0.3 : 1))!;
      return name && edit(turn, { kind: 'Pool', name, what }, (spec) => CHANGES[what]!(turn, spec));
    },
  },

  editPoolSettings: {
    weight: 1,
    run(turn) {
      const [name, { what, change }] = [pickLivePool(turn)?.metadata.name, drawSettingsEdit(turn)];
      const target = { kind: 'Pool', what: `the template's ${what}` } as const;
      return name && edit(turn, { ...target, name }, (spec, file) => change(spec.template, file));
    },
  },

  restartPool: { weight: 1, run: (turn) => steer(turn, 'restart') },
  rebootPool: { weight: 0.6, run: (turn) => steer(turn, 'reboot') },
  pauseRollout: { weight: 0.5, run: (turn) => steer(turn, 'pause') },
  resumeRollout: { weight: 0.5, run: (turn) => steer(turn, 'resume') },

  undoRollout: {
    weight: 0.8,
    async run(turn) {
      const { random, say } = turn;
      const pool = pickPool(turn, ({ history = [] }) => (history.length > 1 ? 1 : 0.05));
      if (!pool) return;
      const [who, { name }] = [somebody(turn, 'operator'), pool.metadata];
      say(`${who.name} rolls pool ${name} back`, name);
      const revisions = await who.tenure.pools.history(name);
      const toRevision = random.chance(0.4) ? random.pick(revisions)?.number : undefined;
      await think(turn);
      return who.tenure.pools.undo(name, { ...drawPrecondition(turn, pool), toRevision });
    },
  },

  changeUserDataSecret: {
    weight: 0.2,
    run({ world, say }) {
      say('the secret with the user data gets other content');
      writeUserDataSecret(world);
    },
  },
};
