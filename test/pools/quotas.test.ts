import { stringify } from 'yaml';
import { Tenure, type TenureError } from '../../client';
import { type Installation, manifest } from '../support/installation';
import { poolManifest } from '../support/pools';
import { freePort } from '../support/ports';
import { eventually } from '../support/waiting';
import { oneSettings, onOne, withOpenNebula } from '../support/with-opennebula';

/** Each test has a provider and a token of its own, with a quota of 4. */
const TEAMS = ['counted', 'racing', 'over', 'applying', 'leaving'];

let world: Awaited<ReturnType<typeof withOpenNebula>>;
let site: Installation;
let secondUrl: string;

beforeAll(async () => {
  ({ site } = world = await withOpenNebula());
  const byTeam = (settings: (team: string) => object) =>
    Object.fromEntries(TEAMS.map((team) => [team, settings(team)]));
  for (const team of TEAMS) site.write(`secrets/${team}`, `token-of-${team}`);
  const providers = byTeam(() => oneSettings(world.one));
  const tokens = byTeam((team) => ({
    role: 'admin',
    token: { secret: team },
    providers: [team],
    quota: { machines: 4 },
  }));
  const port = await freePort();
  secondUrl = `http://127.0.0.1:${port}`;
  site
    .configure(providers, undefined, undefined, { tokens })
    .configure(providers, 'second.yaml', port, { tokens });
  await site.startOutsideTemporal();
  await site.start();
  await site.start('api', '--config', 'second.yaml');
});
afterAll(() => world.close());

const as = (team: string, url = site.url) => new Tenure({ url, token: `token-of-${team}` });
const pool = (team: string, name: string, replicas: number, more = {}) =>
  poolManifest(`${team}-${name}`, { replicas, template: onOne({ provider: team }), ...more });
const machine = (team: string, name: string, more = {}) =>
  manifest(`${team}-${name}`, onOne({ provider: team, ...more }));
const refusal = (words: string) => ({ status: 403, message: expect.stringContaining(words) });

test('a quota counts replicas and lone machines, whoever has asked for them, and a refusal says how many', async () => {
  const team = as('counted');
  await site.tenure.pools.put(pool('counted', 'a', 2));
  await team.pools.scale('counted-a', 3);
  await team.machines.create(machine('counted', 'lone'));
  const full = refusal('The quota of the token counted is 4 machines, and 4 are in use');
  await expect(team.pools.scale('counted-a', 4)).rejects.toMatchObject(full);
  await expect(team.pools.put(pool('counted', 'a', 4))).rejects.toMatchObject(full);
  await expect(team.pools.put(pool('counted', 'b', 1), { dryRun: true })).rejects.toMatchObject(full);
  await expect(team.machines.create(machine('counted', 'more'))).rejects.toMatchObject(full);
  expect(await team.quotas()).toEqual([
    { of: 'the token counted', machines: 4, used: 4, providers: ['counted'] },
  ]);
  expect(await team.machines.apply(machine('counted', 'lone'))).toMatchObject({ outcome: 'unchanged' });
});

test('of requests that are made at once, at two API processes, exactly as many succeed as fit', async () => {
  const teams = [as('racing'), as('racing', secondUrl)];
  await site.tenure.pools.put(pool('racing', 'scaled', 0));
  const results = await Promise.allSettled([
    teams[1]!.pools.scale('racing-scaled', 1),
    ...[0, 1, 2, 3].map((at) => teams[at % 2]!.machines.create(machine('racing', `m${at}`))),
    ...[0, 1, 2, 3].map((at) => teams[at % 2]!.pools.put(pool('racing', `p${at}`, 1))),
  ]);
  const statuses = results.map((each) =>
    each.status === 'rejected' ? (each.reason as TenureError).status : 202,
  );
  expect(statuses.sort()).toEqual([202, 202, 202, 202, 403, 403, 403, 403, 403]);
  await site.listed(4, { provider: 'racing' });
});

test('a team that an admin has put over its quota can still edit and shrink', async () => {
  const team = as('over');
  await site.tenure.pools.put(pool('over', 'a', 6));
  await team.pools.put(pool('over', 'a', 6, { minReady: '1s' }));
  await expect(team.pools.scale('over-a', 7)).rejects.toMatchObject(refusal('6 are in use'));
  expect((await team.pools.scale('over-a', 5)).spec.replicas).toBe(5);
});

test('an apply whose files fit one by one, and not together, applies nothing', async () => {
  const input = stringify([pool('applying', 'a', 3), pool('applying', 'b', 2)]);
  const env = { ...site.env, TENURE_URL: site.url, TENURE_TOKEN: 'token-of-applying' };
  expect(await site.spawn(['apply', '-f', '-'], { input, env }).ended).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('0 are in use, so this apply cannot add 5'),
  });
  expect(await site.workflowStatus('pool/applying-a')).toBeUndefined();
});

test('a machine counts until it is gone, and a refused request keeps no room', async () => {
  const team = as('leaving');
  await team.pools.put(pool('leaving', 'a', 2));
  const held = await site.running(
    'leaving-held',
    onOne({ provider: 'leaving', hooks: { preTerminate: ['dns'] } }),
  );
  await site.listed(3, { provider: 'leaving' });
  await expect(team.pools.scale('leaving-a', 3, { resourceVersion: 'stale' })).rejects.toMatchObject({
    status: 409,
  });
  await site.delete(held);
  await expect(team.pools.scale('leaving-a', 4)).rejects.toMatchObject(refusal('3 are in use'));
  await site.tenure.machines.releaseHook('leaving-held', 'dns');
  await eventually(() => team.pools.scale('leaving-a', 4));
});
