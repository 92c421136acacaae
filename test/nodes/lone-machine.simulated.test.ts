// Machines share their reads of Temporal's and the provider's lists. One that has nobody to share with waits for neither.
import type { Machine } from '../../client';
import { asNode, type KubernetesWorld, putCluster, withKubernetes } from '../support/with-kubernetes';
import { stuckOnOne } from '../support/with-opennebula';

let world: KubernetesWorld;
beforeAll(async () => {
  world = await withKubernetes({ watchInterval: '1h' });
  await world.site.start();
  await putCluster(world.site, 'prod');
});
afterAll(() => world.close());

function msIn({ status }: Machine, step: string) {
  const { startedAt, finishedAt } = status.steps.find(({ name }) => name === step)!;
  return Date.parse(finishedAt!) - Date.parse(startedAt);
}

test.each([20, 60, 100])(
  'an instance that takes %i ms to boot is seen without a wait for the list',
  async (bootMs) => {
    const { site, one } = world;
    const name = `boots-in-${bootMs}`;
    one.behaviours.set(name, { stays: { BOOT: bootMs } });
    const machine = await site.running(name, asNode());
    expect(msIn(machine, 'waitForAddress')).toBeLessThan(300);
  },
);

test('machines that wait for their addresses together make one lookup each', async () => {
  const { site, one } = world;
  const waiting = async (name: string) =>
    site.shows(await site.create(name, stuckOnOne()), {
      waitingFor: expect.stringContaining('get an address'),
    });
  const lookupsSinceStart = ({ metadata }: Machine) => {
    const calls = one.callsAbout(metadata.name);
    return calls.length - 1 - calls.findIndex(({ args }) => args[0] === 'release');
  };
  const first = await waiting('first');
  const others = await Promise.all(['second', 'third', 'fourth'].map(waiting));

  expect([first, ...others].map(lookupsSinceStart)).toEqual([3, 1, 1, 1]);
});
