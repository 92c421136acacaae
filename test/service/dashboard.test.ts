import { randomUUID } from 'node:crypto';
import type { Page } from 'playwright-core';
import { CHROMIUM_MISSING, withBrowser } from '../support/browser';
import { FaultProxy } from '../support/fault-proxy';
import { TOKEN } from '../support/installation';
import { describeUnlessMissing } from '../support/needs';
import { poolManifest } from '../support/pools';
import { eventually, gate, until } from '../support/waiting';
import { onOne, servedWithOpenNebula, stuckOnOne } from '../support/with-opennebula';

const MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>';

describeUnlessMissing(CHROMIUM_MISSING, 'the dashboard', () => {
  const world = servedWithOpenNebula();
  const newPage = withBrowser();
  let page: Page;
  const complaints: string[] = [];
  const region = (name: string) => page.getByRole('region', { name });
  const press = (name: string) => page.getByRole('button', { name, exact: true }).click();
  const shows = (name: string, text: string | RegExp) => region(name).getByText(text).first().waitFor();
  const open = (query = '') => page.goto(`${world.site.url}/${query}`);

  beforeAll(async () => {
    page = await newPage();
    page.on('pageerror', (error) => complaints.push(error.message));
    page.on(
      'console',
      (message) => /Content Security Policy/.test(message.text()) && complaints.push(message.text()),
    );
    page.on(
      'request',
      (request) => request.url().startsWith(world.site.url) || complaints.push(request.url()),
    );
  });
  afterEach(() => expect(complaints).toEqual([]));

  test('the printed address signs one browser in, and leaves nothing of use in its history', async () => {
    const address = /Dashboard +(\S+)/.exec(world.site.programs[0]!.stdout)![1]!;
    await page.goto(address);
    await shows('Machines', 'There are no machines yet');
    expect(page.url()).toBe(`${world.site.url}/`);
    expect(address).not.toContain(await page.evaluate(() => localStorage.getItem('tenure-token')));

    const later = await newPage();
    await later.goto(address);
    await later.getByRole('alert').getByText('has been used').waitFor();
    await later.getByLabel('Token').fill('guess');
    await later.keyboard.press('Enter');
    await later.getByRole('alert').getByText('The token is wrong').waitFor();
    await later.goto((await world.site.cli('dashboard')).stdout.trim());
    await later.getByText('Live', { exact: true }).waitFor();
    await later.close();
  });

  test('a manifest is applied, and a wrong one is refused without losing what was typed', async () => {
    await press('Apply a manifest…');
    const text = JSON.stringify(poolManifest('web', { replicas: 2, naming: 'ordinal', template: onOne() }));
    await page.getByLabel('Manifest', { exact: true }).fill(text.replace('replicas', 'replicsa'));
    await press('Apply');
    await page.getByRole('alert').getByText('did you mean "replicas"?').waitFor();
    expect(await page.getByLabel('Manifest', { exact: true }).inputValue()).toContain('replicsa');
    await page.getByLabel('Manifest', { exact: true }).fill(text);
    await press('Apply');
    await press('Apply these changes');
    await shows('Pools', '2 / 2 ready');
  });

  test('a pool is scaled, after a word on what that does', async () => {
    await press('Scale pool web');
    await page.getByLabel('Replicas').fill('1');
    await page.getByText('1 machine will be drained and destroyed').waitFor();
    await press('Scale');
    await shows('Pools', '1 / 1 ready');
  });

  test('a stuck machine is found, explained and replaced by a corrected one, by keyboard alone', async () => {
    const stuck = await world.site.create('no-lease', stuckOnOne({ userData: '#cloud-config\n' }));
    await open();
    await shows('Machines', /get an address/);
    await page.keyboard.press('/');
    await page.keyboard.type('ADDRESS');
    await eventually(() => expect(page.url()).toContain('?q=ADDRESS'));
    while ((await page.locator(':focus').innerText()) !== 'no-lease') await page.keyboard.press('Tab');
    await page.keyboard.press('Enter');
    await shows('What holds it up', /check that its network hands one out/);
    await shows('Timeline', 'under way');
    expect(await page.getByRole('link', { name: /Histories/ }).getAttribute('href')).toBe(
      stuck.status.historyUrl,
    );

    while ((await page.locator(':focus').innerText()) !== 'Replace…') await page.keyboard.press('Tab');
    await page.keyboard.press('Enter');
    const editor = page.getByLabel('Manifest', { exact: true });
    const text = await until(() => editor.inputValue());
    await page.keyboard.press('Control+A');
    await page.keyboard.insertText(text.replace('vlan', 'public'));
    for (const key of ['Tab', 'Tab', 'Enter']) await page.keyboard.press(key);
    await page.getByText('Running', { exact: true }).waitFor();
    await shows('This name', `Held it: ${stuck.metadata.uid.slice(0, 8)}`);
    expect(world.one.existing('no-lease').map(({ userData }) => userData)).toEqual(['#cloud-config\n']);
  });

  test("markup in a label and in a provider's error shows as text, and a failure comes first", async () => {
    world.one.inject({ vm: 'zz-hostile', fails: { code: 0x4000, message: MARKUP } });
    await world.site.create('zz-hostile', onOne(), { note: MARKUP });
    await open();
    await shows('Needs attention', MARKUP);
    expect(await region('Machines').getByRole('rowheader').first().innerText()).toBe('zz-hostile');
    await region('Needs attention').getByRole('link', { name: 'zz-hostile' }).click();
    await shows('Facts', `note=${MARKUP}`);
    expect(await page.locator('main img, main b').count()).toBe(0);
  });

  test('a delete says what it will do, waits for a hook, shows who waits for the name, and goes on when the hook is released', async () => {
    const { site } = world;
    const machine = await site.running('hooked', onOne({ hooks: { preTerminate: ['backup'] } }));
    await open(`?machine=hooked&uid=${machine.metadata.uid}`);
    await press('Delete…');
    await page.getByText(`instance ${machine.status.instanceId} on one is destroyed`).waitFor();
    await press('Delete');
    await shows('What holds it up', /Release the hook/);
    await site.create('hooked', onOne());
    await shows('This name', /Waits for it/);
    await press('Release backup');
    await press('Release');
    await page.getByText('Deleted', { exact: true }).waitFor();
    expect(await page.getByRole('button', { name: /Delete…|Replace…|Release/ }).count()).toBe(0);
  });

  test('force and abandon are added to a delete that is under way', async () => {
    const { site, one } = world;
    const machine = await site.delete(await site.running('dead', onOne({ hooks: { preDrain: ['never'] } })));
    one.inject({ vm: 'dead', fails: 'connection' });
    await open('?machine=dead');
    await press('Delete…');
    await page.getByLabel('Force').check();
    await page.getByLabel('Abandon').check();
    await press('Delete');
    await shows('What holds it up', `Instance ${machine.status.instanceId} on provider one, with its disks`);
  });

  test('a page on another site can neither read nor change anything, also in a browser that is signed in', async () => {
    const other = await FaultProxy.start(async () => ({
      status: 200,
      headers: { 'content-type': 'text/html' },
      body: '<p>',
    }));
    await page.goto(other.url);
    const outcomes = await page.evaluate(
      ([url, token]) =>
        Promise.all(
          [
            fetch(`${url}/v1/machines`, { credentials: 'include' }),
            fetch(`${url}/metrics`),
            fetch(`${url}/v1/machines/web-1`, {
              method: 'DELETE',
              headers: { authorization: `Bearer ${token}` },
            }),
            fetch(`${url}/v1/pools/web/restart`, { method: 'POST', mode: 'no-cors', credentials: 'include' }),
          ].map((attempt) =>
            attempt.then(
              () => 'answered',
              () => 'blocked',
            ),
          ),
        ),
      [world.site.url, TOKEN],
    );
    other.close();
    expect(outcomes).toEqual(['blocked', 'blocked', 'blocked', 'blocked']);
    expect((await world.site.tenure.pools.get('web')).status).toMatchObject({ settled: true });
    expect(complaints.splice(0)).toEqual([`${other.url}/`]);
  });

  test('5,000 machines load into one page of rows, the stuck one needs attention, and filters survive a reload', async () => {
    const { metadata, status, ...sample } = await world.site.tenure.machines.get('web-1');
    const waiting = { ...status, phase: 'Provisioning', waitingFor: 'Waiting for a lease.', steps: [] };
    const events = Array.from({ length: 5_000 }, (_, index) => {
      const own = {
        ...metadata,
        name: `node-${index}`,
        uid: randomUUID(),
        creationTimestamp: '2026-01-01T00:00:00Z',
      };
      return {
        type: 'changed',
        kind: 'machine',
        key: own.uid,
        item: { ...sample, metadata: own, status: index === 3_333 ? waiting : status },
      };
    });
    const loaded = gate();
    const body = [...events, { type: 'synced' }]
      .map((event) => `data: ${JSON.stringify(event)}\n\n`)
      .join('');
    await page.route('**/v1/events', (route) => loaded.opened.then(() => route.fulfill({ body })));
    await open();
    await page.getByText('Loading the fleet').waitFor();
    loaded.open();
    await shows('Needs attention', 'node-3333');
    expect(await region('Machines').getByRole('rowheader').count()).toBe(50);

    await page.getByRole('link', { name: '4999 Running' }).click();
    await page.getByLabel('Search machines').fill('node-33');
    await page.getByRole('link', { name: 'Next' }).click();
    await page.reload();
    await shows('Machines', '51 to 100 of 110');
    await page.unrouteAll({ behavior: 'ignoreErrors' });
  });

  test('it names the machines that cannot be read', async () => {
    await open();
    await page.evaluate((token) => localStorage.setItem('tenure-token', token), TOKEN);
    const unreadable = ['later-1', 'later-2'].map((name) => ({ name, message: 'Run a later release.' }));
    const body = `data: ${JSON.stringify({ type: 'synced', unreadable })}\n\n`;
    await page.route('**/v1/events', (route) => route.fulfill({ body }));
    await open();
    await page
      .getByRole('alert')
      .getByText(/later-1 exists.*Run a later release.*later-2/)
      .waitFor();
    await page.unrouteAll({ behavior: 'ignoreErrors' });
  });

  test('it follows the system into the dark, says when it is not live, and comes back by itself', async () => {
    const { site } = world;
    await page.evaluate((token) => localStorage.setItem('tenure-token', token), TOKEN);
    await open();
    await shows('Machines', 'web-1');
    const background = () => page.evaluate(() => getComputedStyle(document.documentElement).backgroundColor);
    const light = await background();
    await page.emulateMedia({ colorScheme: 'dark' });
    await eventually(async () => expect(await background()).not.toBe(light));

    const { status, stderr } = await site.programs[0]!.stop();
    expect([status, status === 0 ? '' : stderr]).toEqual([0, '']);
    await page.getByRole('alert').getByText('may be out of date').waitFor();
    await site.start();
    await site.create('afterwards', onOne());
    await shows('Machines', 'afterwards');
    expect(await page.getByRole('alert').count()).toBe(0);
  });
});
