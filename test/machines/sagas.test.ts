import { newRecord } from '../../model/record';
import { servedByFaultyWorker } from '../support/faulty-worker';
import { sagaTests } from '../support/saga-tests';
import { onOne } from '../support/with-opennebula';

// The watcher would clear up after a saga, and hide its faults.
const world = servedByFaultyWorker({ watchInterval: '1h' });

const plainMachine = newRecord({} as never, onOne() as never);

sagaTests(
  () => ({
    site: world.site,
    tampers: world.tampers,
    spec: onOne(),
    traces: async (name) => [...world.one.existing(name), ...world.one.disksOf(name)],
    boots: (name) => world.one.boots(name),
  }),
  (step) => step.applies?.(plainMachine) ?? true,
);
