// Each trouble says what it is, and what comes from outside is bounded.
import { randomUUID } from 'node:crypto';
import { gzipSync } from 'node:zlib';
import { withoutUserData } from '../../io/user-data';
import { success } from '../stand-ins/opennebula/wire';
import { manifest } from '../support/installation';
import { TestPool } from '../support/pools';
import { eventually, gate } from '../support/waiting';
import { onOne, servedWithOpenNebula } from '../support/with-opennebula';

const world = servedWithOpenNebula();
const providerShows = (report: object) =>
  eventually(async () =>
    expect(await world.site.tenure.providers.list()).toContainEqual(expect.objectContaining(report)),
  );

/** Sends a hundred requests at once, and then again those that were told to try again. */
async function expectAllServed(send: (index: number) => Promise<Response>) {
  for (let waiting = [...Array(100).keys()]; waiting.length > 0;) {
    const statuses = (await Promise.all(waiting.map(send))).map(({ status }) => status);
    expect(new Set([...statuses, 429])).toEqual(new Set([202, 429]));
    waiting = waiting.filter((_, place) => statuses[place] === 429);
  }
}

test('a crowd of requests for one pool, or for one machine, is served or told to try again', async () => {
  const { site, one } = world;
  await new TestPool(world, 'busy').settle({ replicas: 0, template: onOne() });
  await expectAllServed((index) => site.request('PUT', '/v1/pools/busy/scale', { replicas: index % 4 }));

  one.behaviours.set('popular', { stays: { SHUTDOWN: gate().opened } });
  await site.running('popular', onOne());
  await expectAllServed(() => site.request('DELETE', '/v1/machines/popular'));
});

test('a reply of 50 MB is cut off, and the provider says so', async () => {
  const lift = world.one.inject({ method: 'one.vmpool.infoextended', answers: success('x'.repeat(50e6)) });
  await providerShows({ name: 'one', message: expect.stringContaining('more than the 16 MiB') }).finally(
    lift,
  );
  await providerShows({ name: 'one', state: 'Ready' });
});

test('a list whose every page is the first is given up on, and the provider says why', async () => {
  const { one } = world;
  const crowd = Array.from({ length: 520 }, (_, index) =>
    one.instantiate('tenure', 0, `crowd-${index}`, true),
  );
  one.ignoresOffset = true;
  await providerShows({ name: 'one', message: expect.stringContaining('ignore the offset') });
  one.ignoresOffset = false;
  for (const vm of crowd) one.vms.delete(vm.id);
  await providerShows({ name: 'one', state: 'Ready' });
});

test("a create's reply with another VM's ID never makes that VM the machine's, or its leftover", async () => {
  const { site, one } = world;
  const foreign = one.instantiate('tenure', 0, 'theirs', false);
  one.inject({ vm: 'misled', method: 'one.template.instantiate', times: 1, answers: success(foreign.id) });
  const machine = await site.running('misled', onOne());
  expect(machine.status.instanceId).toBe(String(one.existing('misled')[0]!.id));
  expect((await site.deleted(machine, { abandon: true })).status.leftovers).toEqual([]);
  expect([one.existing('misled'), foreign.state]).toEqual([[], 'RUNNING']);
});

test('a manifest with 15,000 bad labels gets the first few faults, and a count', async () => {
  const labels = Object.fromEntries(Array.from({ length: 15_000 }, (_, index) => [`!${index}`, 'x']));
  const reply = await (
    await world.site.request('POST', '/v1/machines', manifest('noisy', onOne(), labels))
  ).text();
  expect([reply.length < 20_000, reply]).toEqual([true, expect.stringMatching(/and 149\d\d more/)]);
});

test.each([
  ['gzipped', (text: string) => gzipSync(text).toString('base64')],
  ['gzipped, in a form', (text: string) => encodeURIComponent(gzipSync(text).toString('base64'))],
  ['gzipped, and cut short', (text: string) => gzipSync(text).toString('base64').slice(0, 60)],
  ['encoded twice', (text: string) => btoa(btoa(text))],
])("a provider's error that quotes the user data %s keeps none of it", (_, encode) => {
  const userData = `#cloud-config\npassword: ${randomUUID()}\n`;
  expect(withoutUserData(new Error(`Bad value "${encode(userData)}".`), userData).message).toBe(
    'Bad value "[user data]".',
  );
});
