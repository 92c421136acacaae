import { PAUSED } from '../../model/installation/pause';
import { TestPool } from '../support/pools';
import { gate, until } from '../support/waiting';
import { onOne, servedWithOpenNebula } from '../support/with-opennebula';

const world = servedWithOpenNebula({ concurrency: 2 });

test("a pause holds up the creates that are queued at their provider's limit, and a resume lets them go", async () => {
  const { site, one } = world;
  const hanging = gate();
  const lift = one.inject({ method: 'one.template.instantiate', landsAfter: () => hanging.opened });
  const pool = new TestPool(world, 'queued');
  const spec = { replicas: 3, naming: 'ordinal', template: onOne() };
  await pool.put(spec);
  await until(() => one.count('one.template.info') === 3 && one.count('one.template.instantiate') === 1);

  await site.tenure.installation.pause();
  lift();
  hanging.open();
  for (const name of ['queued-1', 'queued-2', 'queued-3']) {
    await site.shows(await site.tenure.machines.get(name), { waitingFor: PAUSED });
  }
  expect(one.count('one.template.instantiate')).toBe(1);

  await site.tenure.installation.resume();
  await pool.settle(spec);
  expect(pool.vms).toHaveLength(3);
});
