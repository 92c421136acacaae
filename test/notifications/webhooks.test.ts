import { Installation } from '../support/installation';
import { exhaustive } from '../support/needs';
import { type Receiver, startReceiver } from '../support/receiver';
import { eventually } from '../support/waiting';
import { onOne, withOpenNebula } from '../support/with-opennebula';

const PATH = '/services/T000/hidden-part-of-the-url';

let world: Awaited<ReturnType<typeof withOpenNebula>>;
let receiver: Receiver;
let destination: Installation | undefined;

function configure(site: Installation) {
  site.write('secrets/one-auth', world.one.auth);
  site.write('secrets/hook-key', `${receiver.key}\n`);
  site.write('secrets/hook-url', `${receiver.url}${PATH}\n`);
  const oncall = { url: { secret: 'hook-url' }, secret: { secret: 'hook-key' } };
  return site.configure({ one: world.providers.one }, undefined, undefined, { notifications: { oncall } });
}

beforeAll(async () => {
  [world, receiver] = await Promise.all([withOpenNebula(), startReceiver()]);
  await configure(world.site).start();
});
afterAll(() => Promise.all([world.close(), destination?.close(), receiver.close()]));

test('a failure arrives as a signed CloudEvent, and so does its end', async () => {
  const { site } = world;
  const { metadata } = await site.create('web-1', onOne({}, { template: 'missing' }));
  const failed = await receiver.gets('tenure.machine.failed', 'machine/web-1');
  const machine = await site.tenure.machines.get('web-1');
  const { reason, message } = machine.status.failure!;
  expect(failed).toEqual({
    specversion: '1.0',
    id: receiver.requests[0]!.headers['webhook-id'],
    source: `/tenure/${(await site.tenure.installation.get()).tag}`,
    type: 'tenure.machine.failed',
    subject: 'machine/web-1',
    time: expect.stringMatching(/^\d{4}-.*Z$/),
    datacontenttype: 'application/json',
    data: { kind: 'machine', name: 'web-1', uid: metadata.uid, provider: 'one', reason, message },
  });
  expect(receiver.requests[0]).toMatchObject({
    method: 'POST',
    url: PATH,
    headers: { 'content-type': 'application/cloudevents+json' },
  });

  await site.deleted(machine);
  const resolved = await receiver.gets('tenure.machine.resolved', 'machine/web-1');
  expect(resolved.data.resolves).toEqual({ id: failed.id, type: failed.type });
});

test('a receiver that is down shows in doctor and in the metrics, and its secrets show nowhere', async () => {
  const { site } = world;
  receiver.outage = () => ({ status: 500, body: `No such hook: ${PATH}` });
  await site.deleted(
    await site.reaches(await site.create('web-2', onOne({}, { template: 'missing' })), 'Failed'),
  );
  await eventually(async () =>
    expect((await site.tenure.installation.get()).notifications).toMatchObject([
      { name: 'oncall', state: 'Failing', waiting: 2 },
    ]),
  );
  const { status, stdout } = await site.cli('doctor');
  expect(stdout).toMatch(/FAILED +receiver oncall +has been failing since .* answers with HTTP 500/);
  expect(status).toBe(1);
  expect(await (await site.request('GET', '/metrics')).text()).toContain(
    'tenure_receiver_up{receiver="oncall"} 0',
  );
  const recorded = await site.everythingRecorded();
  for (const secret of [PATH, receiver.key.slice('whsec_'.length)]) expect(recorded).not.toContain(secret);
  await site.record();
});

exhaustive(test)('what waits for a receiver moves with the installation', async () => {
  const { site } = world;
  destination = configure(await Installation.create());
  site.env.TENURE_PASSPHRASE = destination.env.TENURE_PASSPHRASE = 'a long passphrase for the move';
  const file = `${site.dir}/moved`;
  expect(await site.cli('export', file)).toMatchObject({ status: 0 });
  expect(await destination.cli('import', file)).toMatchObject({ status: 0 });
  receiver.outage = undefined;
  await destination.start();
  await receiver.gets('tenure.machine.resolved', 'machine/web-2');
  expect(receiver.messages.map(({ subject }) => subject)).toEqual(
    [1, 1, 2, 2].map((n) => `machine/web-${n}`),
  );
});
