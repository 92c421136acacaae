import { stringify } from 'yaml';
import { poolManifest, TestPool } from '../support/pools';
import { until } from '../support/waiting';
import { onOne, withOpenNebula } from '../support/with-opennebula';

let world: Awaited<ReturnType<typeof withOpenNebula>>;
const tenure = (command: string) => world.site.cli(...command.split(' '));
const windows = () => [
  { schedule: `0 2 * * ${(new Date().getUTCDay() + 3) % 7}`, duration: '4h', timeZone: 'Europe/Berlin' },
];
const write = (name: string, spec: object) =>
  world.site.write(`${name}.yaml`, stringify(poolManifest(name, { template: onOne(), ...spec })));

beforeAll(async () => {
  world = await withOpenNebula();
  await world.site.start();
});
afterAll(() => world.close());

test('the commands say what waits for a window, and that is no failure', async () => {
  const pool = new TestPool(world, 'apps');
  await pool.settle({ replicas: 2, template: onOne() });
  write('apps', { replicas: 2, windows: windows(), template: onOne({}, { cpu: 2 }) });
  const waits = (words: string) =>
    expect.stringMatching(`${words} for the maintenance window that opens at 20`);
  expect((await tenure('diff -f apps.yaml')).stdout).toEqual(waits('2 destroyed; replacements wait'));
  expect(await tenure('apply -f apps.yaml --wait')).toMatchObject({
    status: 0,
    stdout: waits('The rollout waits'),
  });
  expect(pool.everyVm).toHaveLength(2);
  expect(await tenure('rollout resume pool apps --now --wait')).toMatchObject({ status: 0 });
  expect(pool.everyVm).toHaveLength(4);

  expect(await tenure('rollout reboot pool apps --wait')).toMatchObject({
    status: 0,
    stdout: waits('The rolling reboot waits'),
  });
  expect(pool.vms).toMatchObject([{ reboots: 0 }, { reboots: 0 }]);
  expect(await tenure('rollout resume pool apps --now --wait')).toMatchObject({ status: 0 });
  expect(pool.vms).toMatchObject([{ reboots: 1 }, { reboots: 1 }]);
});

test('a wrong schedule, zone or order of healing is refused, each with its field', async () => {
  write('wrong', {
    windows: [{ schedule: '0 25 * * 6', duration: '4h', timeZone: 'Berlin' }],
    healing: ['replace', 'reboot'],
  });
  const { status, stderr } = await tenure('apply -f wrong.yaml');
  expect(status).toBe(2);
  expect(stderr).toMatch(/spec\.windows\[0\]\.schedule.*its hour is "25"/);
  expect(stderr).toMatch(/spec\.windows\[0\]\.timeZone.*Europe\/Berlin/);
  expect(stderr).toMatch(/spec\.healing.*\[reboot, replace\]/);
});

test('a pool that heals by reboot starts a VM that was switched off, without waiting for a window', async () => {
  const pool = new TestPool(world, 'gentle');
  const upkeep = { windows: windows(), healing: ['reboot', 'replace'], unhealthyAfter: { Ready: '0s' } };
  await pool.settle({ ...upkeep, template: onOne() });
  pool.vms[0]!.enter('POWEROFF');
  await until(() => pool.vms[0]!.state === 'RUNNING');
  expect(pool.everyVm).toHaveLength(1);
});
