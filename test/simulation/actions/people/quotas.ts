import type { Actions } from '../action';
import { write } from './edits';
import { drawMachineSpec, fileOf } from './manifests';
import { workerPools } from './targets';
import { persist, personWithQuota, tolerating } from './tokens';

export const quotaActions: Actions = {
  /** Each request would fit by itself, and together they do not. */
  rushForQuota: {
    weight: 1.2,
    async run(turn) {
      const { world, random, say } = turn;
      const who = personWithQuota(world);
      say(`${who.name} asks for the rest of their quota several times at once`, who.name);
      const { machines, used } = (await who.tenure.quotas())[0]!;
      const room = Math.min(Math.max(1, machines - used), 4 * world.people.poolFactor);
      const scales = workerPools(world).map(({ metadata: { name }, spec }) =>
        tolerating(
          world,
          persist(turn, () => who.tenure.pools.scale(name, spec.replicas + room)),
          name,
        ),
      );
      const creates = ['rush-1', 'rush-2']
        .slice(random.between(0, 1))
        .map(async (name) =>
          tolerating(world, write(turn, who, fileOf(turn, 'Machine', name, drawMachineSpec(turn))), name),
        );
      await Promise.all([...scales, ...creates]);
    },
  },
};
