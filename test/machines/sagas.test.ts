import { newRecord } from '../../model/record';
import { startFaultyWorker } from '../support/faulty-worker';
import { sagaTests } from '../support/saga-tests';
import { onOne, withOpenNebula } from '../support/with-opennebula';

let world: Awaited<ReturnType<typeof withOpenNebula>>;
let worker: Awaited<ReturnType<typeof startFaultyWorker>>;

beforeAll(async () => {
  // The watcher would clear up after a saga, and hide its faults.
  world = await withOpenNebula({ watchInterval: '1h' });
  await world.site.startOutsideTemporal();
  await world.site.start('api');
  worker = await startFaultyWorker(world.site);
});
afterAll(async () => {
  await worker.stop();
  await world.close();
});

const plainMachine = newRecord({} as never, onOne() as never);

sagaTests(
  () => ({
    site: world.site,
    tampers: worker.tampers,
    spec: onOne(),
    traces: async (name) => [...world.one.existing(name), ...world.one.disksOf(name)],
    boots: (name) => world.one.boots(name),
  }),
  (step) => step.applies?.(plainMachine) ?? true,
);
