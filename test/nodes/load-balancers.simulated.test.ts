import { eventually } from '../support/waiting';
import { asNode, servedWithKubernetes } from '../support/with-kubernetes';

const EXCLUDED = 'node.kubernetes.io/exclude-from-external-load-balancers';

const world = servedWithKubernetes();
const labelOf = async (name: string) => (await world.cluster.node(name)).metadata.labels[EXCLUDED];
const patch = (name: string, change: object) => world.cluster.patch(`/api/v1/nodes/${name}`, change);
const setLabel = (name: string, value: string) =>
  patch(name, { metadata: { labels: { [EXCLUDED]: value } } });

async function maintain(name: string, action: 'drain' | 'uncordon' | 'reboot') {
  const { machines } = world.site.tenure;
  await machines.waitForMaintenance(await machines.maintain(name, action));
}

test.each([
  ['open', null],
  ['cordoned', true],
])(
  'a Node that was %s is out of its load balancers before a delete has evicted anything',
  async (name, unschedulable) => {
    const { site, guardedPod } = world;
    const machine = await site.running(name, asNode());
    await guardedPod(name, `on-${name}`);
    await patch(name, { spec: { unschedulable } });
    await site.shows(await site.delete(machine), { waitingFor: expect.stringContaining('budget') });
    expect(await labelOf(name)).toBe('tenure');
  },
);

test('a drained Node returns at its uncordon, and after a reboot', async () => {
  await world.site.running('back', asNode());
  for (const action of ['uncordon', 'reboot'] as const) {
    await maintain('back', 'drain');
    expect(await labelOf('back')).toBe('tenure');
    await maintain('back', action);
    expect(await labelOf('back')).toBeUndefined();
  }
});

test('a Node that registers again stays out, and returns at an uncordon with kubectl', async () => {
  await world.site.running('again', asNode());
  await maintain('again', 'drain');
  await world.registerAgain('again');
  await eventually(async () => expect(await labelOf('again')).toBe('tenure'));
  await patch('again', { spec: { unschedulable: null } });
  await eventually(async () => expect(await labelOf('again')).toBeUndefined());
});

test('a label that the user has set before or during the drain stays', async () => {
  await Promise.all(['before', 'during'].map((name) => world.site.running(name, asNode())));
  await setLabel('before', '');
  for (const name of ['before', 'during']) await maintain(name, 'drain');
  await setLabel('during', 'true');
  for (const name of ['before', 'during']) await maintain(name, 'uncordon');
  expect([await labelOf('before'), await labelOf('during')]).toEqual(['', 'true']);
});

test("a Node that is let go keeps no label of Tenure's", async () => {
  const machine = await world.site.running('kept', asNode());
  await maintain('kept', 'drain');
  await world.site.deleted(machine, { keep: true });
  expect(await labelOf('kept')).toBeUndefined();
});
