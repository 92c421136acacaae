// The last release and this one as separate processes on one Temporal, replaced one at a time.
import { join } from 'node:path';
import { PROGRAM } from '../support/installation';
import { KUBERNETES_MISSING } from '../support/kubernetes';
import { describeLong } from '../support/needs';
import { TestPool } from '../support/pools';
import { ON_POSTGRES } from '../support/postgres-temporal';
import { asNode, putCluster, withKubernetes } from '../support/with-kubernetes';
import { buildOf, hasCommit, RELEASE } from './build';

(ON_POSTGRES && hasCommit(RELEASE) ? describe : describe.skip)(
  `a rolling upgrade from commit ${RELEASE}`,
  () =>
    describeLong(KUBERNETES_MISSING, 'with the Temporal workers first', () => {
      test('finishes the work of each stage, and replaces no machine', async () => {
        const released = join(await buildOf(RELEASE), 'client/cli/main.js');
        const world = await withKubernetes();
        const { site } = world;
        const [steady, rolling] = [new TestPool(world, 'steady'), new TestPool(world, 'rolling')];
        const start = (program: string, role: 'api' | 'worker') => (
          (site.program = program),
          site.start(role)
        );
        const rollOut = () => site.tenure.pools.rollout('rolling', 'restart');
        try {
          await site.startOutsideTemporal();
          const [oldApi, oldWorker] = await Promise.all([start(released, 'api'), start(released, 'worker')]);
          await putCluster(site, 'prod');
          await Promise.all(
            [steady, rolling].map((pool) => pool.settle({ replicas: 2, template: asNode() })),
          );

          await rollOut();
          await start(PROGRAM, 'worker');
          await rolling.settle();

          await rollOut();
          await oldWorker.stop();
          await rolling.settle();

          await rollOut();
          await oldApi.stop();
          await start(PROGRAM, 'api');
          await rolling.settle();

          expect(steady.everyVm.map(({ state }) => state)).toEqual(['RUNNING', 'RUNNING']);
          expect(rolling.everyVm.map(({ state }) => state)).toEqual([
            ...Array(6).fill('DONE'),
            'RUNNING',
            'RUNNING',
          ]);
        } finally {
          await world.close();
        }
      }, 400_000);
    }),
);
