// A call to Temporal is repeated if its connection breaks. Its first copy can then arrive after later requests.
import { networkError } from '../simulation/kernel/link';
import type { Connection } from '../simulation/temporal/client';
import { addressPoolManifest, TestPool } from '../support/pools';
import { onOne, servedWithOpenNebula } from '../support/with-opennebula';

const world = servedWithOpenNebula();
const temporal = () => (world.site.temporal.connection as unknown as Connection).temporal;
afterEach(() => jest.restoreAllMocks());

/** Breaks the connection of the next Update. Returns the function that lets its first copy arrive. */
function holdBackNextUpdate() {
  const { link, workflowTasks } = temporal();
  const call = link.call.bind(link);
  let arriving: () => unknown;
  let held: () => unknown;
  jest
    .spyOn(link, 'call')
    .mockImplementation((serve, signal) => call((caller) => (arriving = () => serve(caller))(), signal));
  jest.spyOn(workflowTasks, 'update').mockImplementationOnce(() => {
    held = arriving;
    throw networkError('ECONNRESET', 'read');
  });
  return async () => {
    expect(held).toBeDefined();
    await Promise.allSettled([(async () => held())()]);
  };
}

async function poolOf(name: string, replicas: number) {
  await new TestPool(world, name).settle({ replicas, template: onOne() });
  return world.site.tenure.pools;
}

test('a scale that found nothing to change does not undo a later one', async () => {
  const pools = await poolOf('same', 1);
  const arrive = holdBackNextUpdate();
  await pools.scale('same', 1);
  await pools.scale('same', 2);
  await arrive();
  expect((await pools.get('same')).spec.replicas).toBe(2);
});

test("a scale is not made again in the pool's next run", async () => {
  const pools = await poolOf('restarted', 0);
  const arrive = holdBackNextUpdate();
  await pools.scale('restarted', 1);
  await world.site.temporal.workflow.getHandle('pool/restarted').terminate();
  await pools.scale('restarted', 2);
  await arrive();
  expect((await pools.get('restarted')).spec.replicas).toBe(2);
});

test('an edit that found nothing to change does not take a later protection off', async () => {
  const { site } = world;
  const { apiVersion, kind, spec } = await site.running('guarded', onOne());
  const edit = (more = {}) =>
    site.tenure.machines.edit({
      apiVersion,
      kind,
      metadata: { name: 'guarded' },
      spec: { ...spec, ...more },
    });
  const arrive = holdBackNextUpdate();
  await edit();
  await edit({ protected: true });
  await arrive();
  expect((await site.tenure.machines.get('guarded')).spec.protected).toBe(true);
});

test('a create that was refused does not queue for the name once that is being freed', async () => {
  const { site, one } = world;
  const holder = await site.running('taken', onOne());
  const arrive = holdBackNextUpdate();
  await expect(site.create('taken', onOne())).rejects.toMatchObject({ status: 409 });
  const lift = one.inject({ vm: 'taken', fails: 'connection' });
  await site.delete(holder);
  await arrive();
  expect(await site.tenure.machines.holders('taken')).toHaveLength(1);
  lift();
  await site.reaches(holder, 'Deleted');
});

test("an address pool's unchanged file does not undo a later one", async () => {
  const { addressPools } = world.site.tenure;
  const put = (range: string) =>
    addressPools.put(addressPoolManifest('lan', { ranges: [range], prefix: 24 }));
  await put('10.9.0.10-10.9.0.20');
  const arrive = holdBackNextUpdate();
  await put('10.9.0.10-10.9.0.20');
  await put('10.9.0.10-10.9.0.30');
  await arrive();
  expect((await addressPools.get('lan')).spec.ranges).toEqual(['10.9.0.10-10.9.0.30']);
});

test('a request is answered with the outcome of a copy that arrives just before it is withdrawn', async () => {
  const pools = await poolOf('raced', 1);
  const { workflowTasks } = temporal();
  const update = workflowTasks.update.bind(workflowTasks);
  const arrive = holdBackNextUpdate();
  jest
    .mocked(workflowTasks.update)
    .mockImplementationOnce(update)
    .mockImplementationOnce(async (...withdrawal) => {
      await pools.scale('raced', 2);
      await arrive();
      return update(...withdrawal);
    });
  const { metadata, spec } = await pools.scale('raced', 1);
  expect(await pools.get('raced')).toMatchObject({ metadata, spec });
  expect([spec.replicas, metadata.resourceVersion]).toEqual([1, expect.stringMatching(/-2$/)]);
});
