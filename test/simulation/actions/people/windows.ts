// People give their pools maintenance windows and a maximum age, and reboot them.
import { milliseconds } from '../../../../model/duration';
import { kernel, MINUTE, NO_FRAME } from '../../kernel';
import type { World } from '../../world';
import type { Actions, Turn } from '../action';
import { consoleActions } from '../console';
import { restart } from '../kubelets';
import { onNode } from '../nodes';
import { edit } from './edits';
import { drawPrecondition, pickPool } from './targets';
import { adminOf, persist, somebody, tolerating } from './tokens';
import { turnOf } from './upkeep';

/** Most open and close within an episode. The third never meets the second. */
const WINDOWS = [
  { schedule: '* * * * *', duration: '15s' },
  { schedule: '*/4 * * * *', duration: '1m' },
  { schedule: '2-59/4 * * * *', duration: '90s' },
  { schedule: '30 2 * * *', duration: '2h', timeZone: 'Europe/Berlin' },
  { schedule: '0 2 * * 6', duration: '4h', timeZone: 'America/New_York' },
];

/** A pool whose machines may take longer to come up refuses them. */
const SHORT_AGES = ['45s', '2m'];

function editWindows(turn: Turn, kind: 'Pool' | 'Cluster', name: string | undefined) {
  const windows = turn.random.some(WINDOWS, 0.25);
  const what = `the windows [${windows.map(({ schedule }) => schedule).join(', ')}]`;
  return name && edit(turn, { kind, name, what }, (spec) => (spec.windows = windows));
}

/** A pool with so short a `maxAge` never comes to rest. Somebody takes that back, also after an old file has set it. */
export function endShortAges(world: World) {
  const { people, records } = world;
  const maxAgeOf = (name: string) => records.pools.get(name)?.spec.maxAge;
  const isShort = (name: string) =>
    SHORT_AGES.includes(maxAgeOf(name)!) && !records.pools.get(name)!.deletion;
  async function attend(name: string) {
    const turn = turnOf(world, `alert/${people.stamp()}`);
    const change = { kind: 'Pool', name, what: 'no maxAge', who: adminOf(world) } as const;
    for (let attempt = 1; attempt <= 10 && isShort(name); attempt++) {
      await kernel.sleep(attempt * milliseconds(maxAgeOf(name)!));
      if (isShort(name)) {
        await tolerating(
          world,
          edit(turn, change, (spec) => delete spec.maxAge),
          name,
        );
      }
    }
    people.failingPools.delete(`${name}/maxAge`);
  }
  world.on('poolChanged', ({ metadata: { name } }) => {
    if (people.failingPools.has(`${name}/maxAge`) || !isShort(name)) return;
    people.failingPools.add(`${name}/maxAge`);
    kernel.after(0, () => void attend(name), NO_FRAME);
  });
}

const hangKubelet = onNode(1, (turn) => restart(turn, 2 * MINUTE));

export const windowActions: Actions = {
  editPoolWindows: { weight: 0.6, run: (turn) => editWindows(turn, 'Pool', pickPool(turn)?.metadata.name) },

  editClusterWindows: {
    weight: 0.2,
    run: (turn) => editWindows(turn, 'Cluster', turn.random.pick([...turn.world.records.clusters.keys()])),
  },

  setMaxAge: {
    weight: 0.3,
    run(turn) {
      const [name, maxAge] = [pickPool(turn)?.metadata.name, turn.random.pick(SHORT_AGES)];
      return (
        name && edit(turn, { kind: 'Pool', name, what: `maxAge ${maxAge}` }, (spec) => (spec.maxAge = maxAge))
      );
    },
  },

  /** Chance alone seldom keeps a Node of such a pool unhealthy for its whole timeout. */
  hangRebootableMachine: {
    weight: 0.5,
    async run(turn) {
      const { world, random } = turn;
      const name = pickPool(turn, ({ status }) => status.ready)?.metadata.name;
      if (!name) return;
      const gently = { healing: ['reboot', 'replace'], unhealthyAfter: { Ready: '5s' } };
      await edit(turn, { kind: 'Pool', name, what: 'healing by reboot' }, (spec) =>
        Object.assign(spec, gently),
      );
      const members = [...world.records.machines.values()].filter(({ owner }) => owner?.name === name);
      const aim = [random.pick(members)?.metadata.name];
      return random.pick([consoleActions.stopHost, hangKubelet])!.run({ ...turn, aim });
    },
  },

  ignoreWindows: {
    weight: 0.3,
    run(turn) {
      const pool = pickPool(turn, ({ status }) => (status.window ? 1 : 0.05));
      if (!pool) return;
      const [who, { name }] = [somebody(turn, 'operator'), pool.metadata];
      const options = { ...drawPrecondition(turn, pool), now: true };
      turn.say(`${who.name} lets the rollout of pool ${name} ignore its windows`, name);
      return persist(turn, () => who.tenure.pools.rollout(name, 'resume', options));
    },
  },
};
