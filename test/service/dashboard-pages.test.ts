import { CHROMIUM_MISSING, withBrowser } from '../support/browser';
import { Dashboard } from '../support/dashboard';
import { describeUnlessMissing, exhaustive } from '../support/needs';
import { addressPoolManifest, TestPool } from '../support/pools';
import { startReceiver } from '../support/receiver';
import { eventually } from '../support/waiting';
import { onOne, servedWithOpenNebula, stuckOnOne } from '../support/with-opennebula';

describeUnlessMissing(CHROMIUM_MISSING, "the dashboard's pages", () => {
  const world = servedWithOpenNebula();
  const newPage = withBrowser();
  let tab: Dashboard;
  beforeEach(async () => void (tab = new Dashboard(await newPage(), world.site)));
  afterEach(() => tab.page.context().close());

  const column = (region: string, number: number) =>
    tab.region(region).locator(`tbody tr > :nth-child(${number})`).allInnerTexts();

  test('lead from a machine that waits for an address to the lease that can be released', async () => {
    const { site } = world;
    await site.tenure.addressPools.put(
      addressPoolManifest('vlan20', { ranges: ['10.20.0.7-10.20.0.8'], prefix: 24 }),
    );
    const spec = stuckOnOne({ addressPool: 'vlan20' });
    await site.deleted(await site.running('kept', spec), { keep: true });
    await site.running('serving', spec);
    const waiting = await site.create('waiting', spec);
    await tab.open();
    await tab.shows('0 free', 'Address pools');
    await tab.follow('waiting');
    await tab.shows('has no free address');
    await tab.follow('vlan20');
    await tab.shows('10.20.0.7-10.20.0.8', 'Facts');
    await tab.page.getByRole('row', { name: /10.20.0.8 serving .* In use/ }).waitFor();
    expect(await tab.button(/^Release/).count()).toBe(1);
    await tab.expectReadable();

    await eventually(() => world.one.existing('kept')[0]!.act('terminate'));
    await tab.press('Release 10.20.0.7', 'Release');
    expect((await site.reaches(waiting, 'Running')).status.addresses).toEqual(['10.20.0.7']);
    await tab.page.getByRole('row', { name: /10.20.0.7 waiting .* In use/ }).waitFor();
    await tab.press('Edit…');
    await tab.retype('10.20.0.8', '10.20.0.9');
    await tab.press('Apply', 'Apply these changes');
    await tab.shows('1 free');
  });

  test('find an event behind a hundred others, by paging and by searching', async () => {
    const { site } = world;
    await site.running('needle', onOne());
    for (const name of ['hay-1', 'hay-2']) {
      await new TestPool(world, name).put({ replicas: 0, template: onOne() });
    }
    await Promise.all(
      ['hay-1', 'hay-2'].map(async (name) => {
        for (let round = 0; round < 52; round++) {
          await site.tenure.pools.rollout(name, round % 2 ? 'resume' : 'pause');
        }
      }),
    );
    await eventually(async () =>
      expect((await site.tenure.events({ kind: 'pool' })).items.length).toBeGreaterThan(105),
    );
    await tab.open('?show=events');
    await tab.shows('pool hay-1', 'Events');
    expect(await column('Events', 2)).not.toContain('machine needle');
    await tab.follow('Older');
    await tab.shows('machine needle', 'Events');
    await tab.expectReadable();

    await tab.page.getByLabel('Search events').fill('NEEDLE admin');
    await eventually(async () => expect(await column('Events', 2)).toEqual(['machine needle']));
    await tab.page.reload();
    await eventually(async () => expect(await column('Events', 2)).toEqual(['machine needle']));
  });

  test('show a machine and a pool only their own events, when their names have been used before', async () => {
    const { site } = world;
    const earlier = await site.deleted(await site.running('reused', onOne()));
    await site.running('reused', onOne());
    const pool = new TestPool(world, 'reused');
    await pool.put({ replicas: 0, template: onOne() });
    await site.tenure.pools.waitUntilDeleted(await site.tenure.pools.delete('reused'));
    await pool.put({ replicas: 0, template: onOne() });
    await eventually(async () => {
      const { items } = await site.tenure.events({ name: 'reused' });
      expect(items.filter(({ action }) => action === 'create')).toHaveLength(4);
    });

    for (const query of ['?machine=reused', '?show=pool&pool=reused']) {
      await tab.open(query);
      await eventually(async () => expect(await column('Events', 2)).toEqual(['create']));
    }
    await tab.open(`?machine=reused&uid=${earlier.metadata.uid}`);
    await tab.shows(/^delete$/, 'Events');
    await tab.shows('Proof: never served.', 'Events');
    await tab.expectReadable();
  });

  test('show a pool that has no ready machine as failing', async () => {
    const pool = new TestPool(world, 'broken');
    await pool.put({ replicas: 2, template: onOne({}, { template: 'missing' }) });
    await tab.open('?show=pool&pool=broken');
    const title = tab.page.locator('.title');
    await title.getByText('Failing').waitFor();
    expect(await title.locator('.badge.bad').allInnerTexts()).toEqual(['0 / 2 ready', 'Failing']);
    expect(await title.locator('.badge.good').count()).toBe(0);
    await tab.expectReadable();
  });

  test("show each machine's zone, and each zone's count", async () => {
    const zones = [{ name: 'east' }, { name: 'west' }];
    await new TestPool(world, 'spread').settle({ replicas: 2, zones, template: onOne() });
    await tab.open('?show=pool&pool=spread');
    await tab.shows(/east\s*1 \/ 1 ready/, 'Zones');
    await tab.page.getByRole('columnheader', { name: 'Zone' }).waitFor();
    await eventually(async () => expect((await column('Machines', 4)).sort()).toEqual(['east', 'west']));
  });

  test('break no ordinary word, on a laptop or on a phone', async () => {
    const pool = new TestPool(world, 'gpu-workers-eu');
    await pool.settle({ replicas: 1, template: onOne() });
    const { name } = pool.vms[0]!;
    for (const query of ['', '?show=pool&pool=gpu-workers-eu', `?machine=${name}`]) {
      await tab.open(query);
      await tab.shows(name);
      if (query) await tab.shows(/^create$/, 'Events');
      await tab.expectReadable();
    }
  });

  test('take words between commas for labels that a machine must have', async () => {
    const { site } = world;
    await Promise.all([
      site.create('both', onOne(), { team: 'blue', gpu: 'a100' }),
      site.create('lookalike', onOne(), { kind: 'gpu', team: 'red' }),
    ]);
    await tab.open();
    await tab.shows('lookalike');
    for (const search of ['gpu,team', 'gpu, team,']) {
      await tab.page.getByLabel('Search machines').fill(search);
      await eventually(async () => expect(await column('Machines', 1)).toEqual(['both']));
    }
  });

  test("show a team's operator only the team's own, and only the actions that it may take", async () => {
    const { site, providers } = world;
    site.write('secrets/blue', 'blue-token');
    site.configure(
      { ...providers, blue: { type: 'local' }, crimson: { type: 'local' } },
      undefined,
      undefined,
      {
        tokens: { blue: { role: 'operator', token: { secret: 'blue' }, providers: ['blue'] } },
      },
    );
    for (const team of ['blue', 'crimson']) {
      await eventually(() => new TestPool(world, team).put({ replicas: 1, template: { provider: team } }));
      await site.listed(1, { pool: team, phase: 'Running' });
    }
    const reply = await site.request('POST', '/v1/sign-in-codes', undefined, {
      authorization: 'Bearer blue-token',
    });
    await tab.page.goto(`${site.url}/#code=${(await reply.json()).code}`);
    await tab.button('Scale pool blue').waitFor();
    expect(await tab.page.content()).not.toContain('crimson');
    expect(await tab.button(/Delete/).count()).toBe(0);
  });

  exhaustive(test)('warn of a receiver for as long as it accepts nothing', async () => {
    const { site, providers } = world;
    const receiver = await startReceiver();
    receiver.outage = () => ({ status: 503, body: '' });
    const oncall = { url: `${receiver.url}/hidden`, on: ['tenure.machine.failed'] };
    try {
      site.configure(providers, undefined, undefined, { notifications: { oncall } });
      await site.create('doomed', onOne({}, { template: 'missing' }));
      await tab.open();
      const warning = tab.page.getByRole('status').filter({ hasText: 'The receiver oncall' });
      expect(await warning.innerText()).toMatch(
        /failing since .* waiting\. [\d.:]+ answers with HTTP 503\.$/,
      );
      await tab.expectReadable();
      receiver.outage = () => ({ status: 200, body: '' });
      await warning.waitFor({ state: 'detached' });
    } finally {
      site.configure(providers);
      await receiver.close();
    }
  });
});
