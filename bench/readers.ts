import { until } from '../test/support/waiting';
import { withOpenNebula } from '../test/support/with-opennebula';
import { perSecond, report, timed } from './figures';
import { bringUp } from './rig';

const MACHINES = 600;
const READERS = 500;

/** As after a restart, when every dashboard connects again. */
export async function readers(): Promise<void> {
  const world = await withOpenNebula({ watchInterval: '10s' });
  const { site } = world;
  try {
    await site.start();
    await perSecond(MACHINES, (index) => bringUp(world, `m-${index}`));
    await until(async () => (await site.tenure.machines.list({ phase: 'Running' })).length === MACHINES);

    let synced = false;
    const all = timed(() => Promise.all(Array.from({ length: READERS }, readUntilSynced))).finally(
      () => (synced = true),
    );
    let slowest = 0;
    while (!synced) slowest = Math.max(slowest, await timed(() => site.tenure.machines.get('m-0')));
    report({
      name: `${READERS} readers join the event stream, with ${MACHINES} machines`,
      value: await all,
      unit: 'ms',
    });
    report({ name: '  the slowest other request meanwhile', value: slowest, unit: 'ms', target: 1_000 });
  } finally {
    await world.close();
  }

  async function readUntilSynced(): Promise<void> {
    const { body } = await site.request('GET', '/v1/events');
    for await (const chunk of body!) if (Buffer.from(chunk.slice(-40)).includes('"synced"')) return;
  }
}
