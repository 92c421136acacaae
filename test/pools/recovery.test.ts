import { randomUUID } from 'node:crypto';
import { servedByFaultyWorker } from '../support/faulty-worker';
import { poolManifest } from '../support/pools';
import { eventually, until } from '../support/waiting';
import { onOne } from '../support/with-opennebula';

const world = servedByFaultyWorker();

async function poolOfOne(name: string) {
  const { site } = world;
  const spec = { replicas: 1, naming: 'ordinal', template: onOne() };
  const pool = await site.tenure.pools.put(poolManifest(name, spec));
  const machine = await site.reaches(
    await eventually(() => site.tenure.machines.get(`${name}-1`)),
    'Running',
  );
  return { pool, machine, workflow: site.temporal.workflow.getHandle(`pool/${name}`) };
}

test.concurrent('a machine that is deleted while its revived pool looks for it is replaced', async () => {
  const { site, one } = world;
  const { machine, workflow } = await poolOfOne('revived');
  world.tampers.set('revived', async (_, listMembers) => {
    world.tampers.delete('revived');
    const listed = await listMembers();
    await site.deleted(machine);
    await site.expectNoOpenWorkflow(machine);
    return listed;
  });
  await workflow.terminate();
  await until(() => one.boots('revived-1') === 2);
  expect(one.existing('revived-1')).toHaveLength(1);
});

test.concurrent("a pool that never hears of a machine's end finds that out itself", async () => {
  const { pool, workflow } = await poolOfOne('unheard');
  const counts = (machines: number) =>
    eventually(async () =>
      expect((await world.site.tenure.pools.get('unheard')).status).toMatchObject({ machines }),
    );
  const lastWords = { name: 'unheard-2', uid: randomUUID(), revision: '', createdAt: 0, state: 'leaving' };
  await workflow.signal('memberChanged', pool.metadata.uid, lastWords);
  await counts(2);
  await counts(1);
});
