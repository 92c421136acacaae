import { heartbeat, sleep } from '@temporalio/activity';
import { servedByFaultyWorker } from '../support/faulty-worker';
import { gate } from '../support/waiting';
import { onOne } from '../support/with-opennebula';

// The watcher would destroy what was abandoned.
const world = servedByFaultyWorker({ watchInterval: '1h' });
const patient = onOne({ timeouts: { delete: '1h' } });

test.concurrent('abandon does not give up on an instance because workers die', async () => {
  const machine = await world.site.running('crashes', patient);
  const end = gate();
  let deaths = 0;
  world.tampers.set('crashes', (_, run) => (deaths++ < 2 ? end.opened : run()));
  const { status } = await world.site.deleted(machine, { abandon: true }).finally(end.open);
  expect([status.leftovers, world.one.existing('crashes')]).toEqual([[], []]);
});

test.concurrent('abandon gives up on a call that a living worker never gets an answer to', async () => {
  const machine = await world.site.running('unanswered', patient);
  world.tampers.set('unanswered', async () => {
    for (;;) await sleep(1_000).then(heartbeat);
  });
  const { status } = await world.site.deleted(machine, { abandon: true });
  expect(status.leftovers).toEqual([expect.stringMatching(/^Instance \d+ on provider one/)]);
});
