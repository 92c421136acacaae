// People look after the fleet, so that it does not fill up with what is stuck.
import { isServer } from '../../../../model/machine/roles';
import type { MachineRecord } from '../../../../model/stored/machine';
import { kernel, MINUTE, NO_FRAME, SECOND } from '../../kernel';
import type { World } from '../../world';
import type { Actions, Turn } from '../action';
import { edit } from './edits';
import { helpDelete, helpOrphanDelete, unprotect } from './remedies';
import { pickPool } from './targets';
import { adminOf, tolerating } from './tokens';

/** For what people do outside the turns of an episode. */
export const turnOf = (world: World, name: string): Turn => ({
  world,
  random: world.random.fork(name),
  say: (text, ...subjects) => world.tell(text, ...subjects),
});

/** First it gets a plain template, and if that does not help, no machines. */
async function repairPool(turn: Turn, name: string, attempt: number) {
  const { world, random } = turn;
  const { cluster = '', roles } = world.records.pools.get(name)!.spec.template;
  // The last attempt was refused, and Tenure has said that this comes first.
  if (attempt > 2 && isServer(roles) && world.records.clusters.get(cluster)?.spec.protected) {
    await unprotect(turn, 'Cluster', cluster);
  }
  // A file that has named no replicas since before an adoption leaves the adopted machines alone.
  if (attempt > 3) {
    turn.say(`admin scales pool ${name} to 0`, name);
    return adminOf(world).tenure.pools.scale(name, 0);
  }
  const what = attempt === 1 ? 'a template that works' : 'no replicas';
  return edit(turn, { kind: 'Pool', name, what, who: adminOf(world) }, (spec) => {
    if (attempt > 1) return Object.assign(spec, { replicas: 0, autoscale: undefined });
    const instance = world.platforms.get(spec.template.provider)!.instance(random);
    Object.assign(spec.template, { instance, addressPool: undefined, timeouts: undefined });
    return Object.assign(spec, { zones: undefined, fallbacks: undefined });
  });
}

/** A pool whose machines fail tries again every ten minutes, for ever. Somebody gets the alert, also during a lull. */
export function repairFailingPools(world: World) {
  const { people, records } = world;
  const isFailing = (name: string) => {
    const { status, deletion } = records.pools.get(name) ?? {};
    const fails = status?.lastFailure || status?.shortages || status?.message.includes('New machines');
    return Boolean(fails && !deletion);
  };
  async function attend(name: string) {
    const turn = turnOf(world, `alert/${people.stamp()}`);
    for (let attempt = 1; isFailing(name); attempt++) {
      await kernel.sleep(attempt * turn.random.spread(5 * SECOND, 5 * MINUTE));
      if (isFailing(name)) await tolerating(world, repairPool(turn, name, attempt), name);
    }
    people.failingPools.delete(name);
  }
  world.on('poolChanged', ({ metadata: { name } }) => {
    if (people.failingPools.has(name) || !isFailing(name)) return;
    people.failingPools.add(name);
    kernel.after(0, () => void attend(name), NO_FRAME);
  });
}

const drawResorts = ({ random }: Turn) => ({ force: random.chance(0.3), abandon: random.chance(0.15) });

const ageOf = (time: string | undefined) => (time ? kernel.now - Date.parse(time) : 0);

const needsAttention = ({ metadata, spec, status }: MachineRecord) =>
  status.phase === 'Failed' ||
  ageOf(metadata.deletionTimestamp) > 5 * SECOND ||
  ageOf(status.maintenance?.since) > MINUTE ||
  (spec.protected && ageOf(metadata.creationTimestamp) > MINUTE);

export const upkeepActions: Actions = {
  attendToMachine: {
    weight: 4,
    isEssential: true,
    async run(turn) {
      const { world, random, say } = turn;
      const record = random.pick([...world.records.machines.values()].filter(needsAttention));
      if (!record) return;
      const [{ machines }, { name, uid }] = [adminOf(world).tenure, record.metadata];
      say(`admin looks after machine ${name}`, name);
      const machine = await machines.get(name, { uid });
      const { metadata, spec, status } = machine;
      if (status.phase === 'Deleted') return;
      if (metadata.deletionTimestamp) {
        return helpDelete(
          turn,
          machine,
          ageOf(metadata.deletionTimestamp) > 30 * SECOND ? drawResorts(turn) : {},
        );
      }
      if (spec.protected) return unprotect(turn, 'Machine', name);
      if (status.phase !== 'Failed' && !status.maintenance) return;
      say(`admin ${status.maintenance ? 'uncordons' : 'deletes'} machine ${name}`, name);
      return status.maintenance ? machines.uncordon(name, { uid }) : machines.delete(name, { uid });
    },
  },

  attendToPool: {
    weight: 0.5,
    isEssential: true,
    run(turn) {
      const pool = pickPool(turn, ({ paused, spec }) =>
        Number(paused || spec.protected || spec.template.protected || 0),
      );
      if (!pool) return;
      const { name } = pool.metadata;
      if (!pool.paused) return unprotect(turn, 'Pool', name);
      turn.say(`admin resumes the rollout of pool ${name}`, name);
      return adminOf(turn.world).tenure.pools.rollout(name, 'resume');
    },
  },

  attendToOrphan: {
    weight: 0.2,
    isEssential: true,
    async run(turn) {
      turn.say('admin looks for an orphan whose delete waits', 'orphans');
      const orphan = (await adminOf(turn.world).tenure.orphans.list()).find(({ waitingFor }) => waitingFor);
      return orphan && helpOrphanDelete(turn, orphan, drawResorts(turn));
    },
  },
};
