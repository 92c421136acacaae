// A dialog says what will happen, and its request holds only for what it has shown.
import { CHROMIUM_MISSING, withBrowser } from '../support/browser';
import { Dashboard } from '../support/dashboard';
import { manifest } from '../support/installation';
import { describeUnlessMissing } from '../support/needs';
import { poolManifest, TestPool } from '../support/pools';
import { until } from '../support/waiting';
import { onOne, servedWithOpenNebula } from '../support/with-opennebula';

describeUnlessMissing(CHROMIUM_MISSING, "the dashboard's dialogs", () => {
  const world = servedWithOpenNebula();
  const newPage = withBrowser();
  let tab: Dashboard;
  beforeEach(async () => void (tab = new Dashboard(await newPage(), world.site)));
  afterEach(() => tab.page.context().close());

  const read = (name: string) => world.site.tenure.pools.get(name);
  const expectNoPool = (name: string) => expect(read(name)).rejects.toMatchObject({ status: 404 });
  async function opened(name: string, replicas: number, template = onOne()) {
    const pool = new TestPool(world, name);
    await pool.settle({ replicas, template });
    await tab.open(`?show=pool&pool=${name}`);
    await tab.shows(`${replicas} of ${replicas} machine`);
    return pool;
  }
  async function remove(name: string) {
    const { pools } = world.site.tenure;
    await pools.waitUntilDeleted(await pools.delete(name));
  }
  async function remake(pool: TestPool) {
    await remove(pool.name);
    await pool.put({ replicas: 0, template: onOne() });
  }

  describe('a manifest', () => {
    test('is previewed with all that it creates, and with old and new values', async () => {
      await opened('mixed', 1, onOne({ userData: '#cloud-config\n' }, { cpu: 1 }));
      await tab.press('Apply a manifest…');
      const dozen = poolManifest('dozen', { replicas: 12, template: onOne() });
      await tab.editor.fill(JSON.stringify(dozen));
      await tab.press('Apply');
      await tab.shows('12 machines will be created', 'Preview');
      // The second click of a double click lands on the button that confirms.
      await tab.button('Apply these changes').hover();
      for (const step of ['down', 'up'] as const) await tab.page.mouse[step]({ clickCount: 2 });
      await expectNoPool('dozen');

      const template = onOne({ userData: '#cloud-config\n# hunter2\n' }, { cpu: 2 });
      await tab.editor.fill(JSON.stringify([dozen, poolManifest('mixed', { replicas: 0, template })]));
      await tab.press('Apply');
      await tab.shows('1 machine will be drained and destroyed, and 12 created', 'Preview');
      await tab.shows('spec.template.instance.cpu: 1 → 2', 'Preview');
      await tab.shows('spec.template.userData: changed', 'Preview');
      expect(await tab.region('Preview').innerText()).not.toContain('hunter2');
      await tab.expectReadable();
    });

    test('that is renamed in Edit is previewed as a second resource', async () => {
      await opened('original', 0);
      await tab.press('Edit…');
      await tab.retype('name: original', 'name: copy');
      await tab.press('Apply');
      await tab.shows('pool/copy is new', 'Preview');
      await tab.shows('pool/original stays as it is', 'Preview');
      await expectNoPool('copy');
      await tab.press('Apply these changes');
      await tab.shows('pool/copy created');
      expect((await read('original')).status.phase).toBe('Running');
    });

    test('destroys no more machines than its preview has shown', async () => {
      const pool = await opened('growing', 1);
      await tab.press('Apply a manifest…');
      await tab.editor.fill(JSON.stringify(poolManifest('growing', { template: onOne({}, { cpu: 2 }) })));
      await tab.press('Apply');
      await tab.shows('1 machine will be drained and destroyed', 'Preview');
      await pool.settle({ replicas: 2, template: onOne() });
      await tab.press('Apply these changes');
      await tab.refuses('has changed since the preview');
      await tab.shows('2 machines will be drained and destroyed', 'Preview');

      await tab.justBefore('PUT', () => pool.settle({ replicas: 3, template: onOne() }));
      await tab.press('Apply these changes');
      await tab.refuses('would now destroy 3 machines');
      expect((await read('growing')).spec.template.instance).toEqual(onOne().instance);
    });

    test('in Edit neither creates a pool that was deleted, nor overwrites the next of its name', async () => {
      const pool = await opened('edited', 0);
      await tab.press('Edit…');
      await tab.retype('replicas: 0', 'replicas: 1');
      await remove('edited');
      await tab.press('Apply');
      await tab.refuses('The pool edited has been deleted.');
      await expectNoPool('edited');
      await pool.put({ replicas: 0, template: onOne() });
      await tab.press('Apply');
      await tab.refuses('another one has its name now');
      expect((await read('edited')).spec.replicas).toBe(0);
    });

    test("in Edit does not remove the protection that someone else's first edit has set", async () => {
      const { site } = world;
      const machine = await site.running('contested', onOne());
      await tab.open('?machine=contested');
      await tab.press('Edit…');
      await tab.retype('labels: {}', 'labels: { team: blue }');
      await site.tenure.machines.edit(manifest('contested', onOne({ protected: true })));
      await tab.press('Apply');
      await tab.refuses('has changed since you read it');
      expect((await site.read(machine)).spec.protected).toBe(true);
    });

    test.each(['Edit…', 'Replace…'])('is shown by %s only once an outage is over', async (action) => {
      const name = `during-${action.slice(0, -1).toLowerCase()}`;
      await world.site.running(name, onOne());
      await tab.open(`?machine=${name}`);
      await tab.button(action).waitFor();
      await tab.page.route('**/v1/machines/**', (route) => route.abort());
      await tab.press(action);
      await tab.refuses('Cannot reach Tenure');
      expect(await tab.editor.count()).toBe(0);
      expect(await tab.button(/^(Apply|Delete and create)$/).isDisabled()).toBe(true);
      await tab.page.unrouteAll();
      expect(await tab.editor.inputValue()).toContain(`name: ${name}`);
    });

    test('that has been edited survives Back, and the browser asks before it leaves the page', async () => {
      await opened('typed', 0);
      await tab.follow('Pools');
      await tab.follow('typed');
      await tab.press('Edit…');
      await tab.retype('replicas: 0', 'replicas: 7');
      await tab.page.goBack();
      await tab.page.locator('.counts').waitFor();
      // This is what a phone's Back gesture does.
      await tab.dialog.evaluate((dialog: HTMLDialogElement) => dialog.close());
      await tab.editor.waitFor();

      const question = tab.page.waitForEvent('dialog');
      await tab.page.evaluate(() => void setTimeout(() => location.reload()));
      await (await question).dismiss();
      expect(await tab.editor.inputValue()).toContain('replicas: 7');
      await tab.press('Cancel');
      await tab.dialog.waitFor({ state: 'detached' });
    });
  });

  describe('a pool', () => {
    test('is scaled only to a number in digits', async () => {
      await opened('exponent', 0);
      await tab.press('Scale…');
      await tab.page.getByLabel('Replicas').fill('1e1');
      await tab.press('Scale');
      await tab.refuses('was not scaled');
      expect((await read('exponent')).spec.replicas).toBe(0);
    });

    test("is restarted, scaled, rolled back and deleted while the page still lags behind the user's own changes", async () => {
      const lag = await tab.preparedToLag();
      await opened('hurried', 0);
      await lag();
      await tab.press('Edit…');
      await tab.retype('replicas: 0', 'replicas: 1');
      await tab.press('Apply', 'Apply these changes', 'Pause…', 'Pause');
      await tab.shows('hurried is paused.');
      await new TestPool(world, 'hurried').settle();
      await tab.press('Restart…', 'Restart');
      await tab.shows('Once resumed, it replaces 1 machine');
      await tab.press('Scale…');
      await tab.page.getByLabel('Replicas').fill('0');
      await tab.press('Scale');
      await tab.shows('hurried is scaled to 0');
      await tab.press('Roll back to revision 1', 'Roll back');
      await tab.shows(/hurried (has no machine to replace|is paused)/);
      await new TestPool(world, 'hurried').settle();
      await tab.press('Delete…', 'Delete');
      await tab.shows('hurried is being deleted');
    });

    test('that is paused says when a restart or a rollback replaces how many machines', async () => {
      const { pools } = world.site.tenure;
      const pool = await opened('paused', 2);
      await tab.press('Pause…', 'Pause', 'Resume…');
      await tab.shows('No machine will be replaced');
      await tab.press('Cancel', 'Restart…');
      await tab.shows('nothing is replaced until you resume it. Then 2 machines will be drained');
      await tab.press('Restart');
      await tab.shows('paused is paused. Once resumed, it replaces 2 machines');

      await tab.press('Resume…');
      await tab.shows(/^2 machines will be drained, destroyed and replaced/);
      await tab.press('Cancel', 'Roll back to revision 1');
      await tab.shows('No machine will be replaced');
      await tab.press('Roll back');
      await tab.shows('paused has no machine to replace');
      await pools.rollout('paused', 'resume');
      await pool.settle();
      expect(pool.everyVm).toHaveLength(2);
    });

    test('shows the window that a reboot waits for, and can be told to go on now', async () => {
      const pool = await opened('waiting', 1);
      const windows = [{ schedule: `0 2 * * ${(new Date().getUTCDay() + 3) % 7}`, duration: '4h' }];
      await pool.settle({ replicas: 1, windows, template: onOne() });
      await tab.shows('in UTC, for 4h');
      await tab.press('Reboot…', 'Reboot');
      await tab.shows('The rolling reboot waits for the maintenance window');
      await tab.expectReadable();
      await tab.press('Go on now…', 'Go on now');
      await pool.settle();
      expect(pool.everyVm).toMatchObject([{ reboots: 1 }]);
    });

    test('promises no rollout while all of Tenure is paused', async () => {
      const { installation } = world.site.tenure;
      await opened('held', 1);
      await installation.pause();
      try {
        await tab.press('Restart…');
        await tab.shows('no pool scales or rolls out until you resume Tenure');
        await tab.expectReadable();
        await tab.press('Restart');
        await tab.shows('held replaces 1 machine once Tenure is resumed');
      } finally {
        await installation.resume();
      }
    });

    test('shows the template that a rollback restores, and rolls back after someone has scaled it', async () => {
      const pool = await opened('undone', 0, onOne({}, { cpu: 1 }));
      await pool.settle({ replicas: 1, template: onOne({}, { cpu: 2 }) });
      await tab.press('Roll back to revision 1');
      await tab.shows('spec.template.instance.cpu: 2 → 1');
      expect(await tab.dialog.getByLabel('Template').innerText()).toContain('cpu: 1');
      await world.site.tenure.pools.scale('undone', 2);
      await pool.settle();
      await tab.shows('2 machines will be drained, destroyed and replaced');
      await tab.expectReadable();
      await tab.press('Roll back');
      await tab.shows('undone is replacing 2 machines');
      expect((await read('undone')).spec).toMatchObject({ replicas: 2, template: { instance: { cpu: 1 } } });
    });

    test.each([
      ['Restart', 'POST'],
      ['Pause', 'POST'],
      ['Scale', 'PUT'],
      ['Delete', 'DELETE'],
    ])('that was made again is spared a %s that was meant for the last one', async (verb, method) => {
      const pool = await opened(`again-${verb.toLowerCase()}`, 0);
      await tab.press(`${verb}…`);
      if (verb === 'Scale') await tab.page.getByLabel('Replicas').fill('1');
      await tab.justBefore(method, () => remake(pool));
      await tab.press(verb);
      await tab.refuses('has been deleted, and another one has its name now. Nothing was done.');
      expect((await read(pool.name)).status.lastChange).toBeUndefined();
    });

    test('is not deleted with a protected machine, and the dialog names that', async () => {
      const { site } = world;
      const pool = await opened('guarded', 1);
      const machine = await site.tenure.machines.get(pool.vms[0]!.name);
      await site.tenure.machines.edit({ ...machine, spec: { ...machine.spec, protected: true } });
      await tab.press('Delete…');
      await tab.dialog.getByText(machine.metadata.name).waitFor();
      expect(await tab.dialog.innerText()).not.toContain('will be drained and destroyed');
      await tab.press('Delete');
      await tab.refuses('Nothing was done');
      expect((await read('guarded')).status.phase).toBe('Running');
    });
  });

  describe('a machine', () => {
    test('that is kept is not said to be deleted', async () => {
      const machine = await world.site.running('heirloom', onOne());
      await tab.open('?machine=heirloom');
      await tab.press('Delete…');
      await tab.page.getByLabel('Keep.').check();
      await tab.shows('Let go of machine heirloom');
      expect(await tab.dialog.innerText()).not.toMatch(/delete/i);
      await tab.expectReadable();
      await tab.press('Keep');
      await tab.shows('Tenure is letting go of heirloom, and destroys nothing');
      await world.site.shows(machine, { phase: 'Deleted', kept: true });
      expect(world.one.existing('heirloom').map(({ state }) => state)).toEqual(['RUNNING']);
    });

    test("is rebooted and deleted while the page still lags behind the user's own edit", async () => {
      const machine = await world.site.running('rushed', onOne());
      const lag = await tab.preparedToLag();
      await tab.open('?machine=rushed');
      await lag();
      await tab.press('Edit…');
      await tab.retype('labels: {}', 'labels: { team: blue }');
      await tab.press('Apply', 'Apply these changes', 'Reboot…', 'Reboot');
      await tab.shows('Rebooting rushed');
      await tab.press('Delete…', 'Delete');
      await tab.shows('rushed is being deleted');
      await world.site.reaches(machine, 'Deleted');
    });

    test('is not replaced from a manifest that someone has edited since', async () => {
      const { site } = world;
      const machine = await site.running('relabelled', onOne());
      await tab.open('?machine=relabelled');
      await tab.press('Replace…');
      await until(() => tab.editor.inputValue());
      await tab.justBefore('DELETE', () =>
        site.tenure.machines.edit(manifest('relabelled', onOne(), { a: 'b' })),
      );
      await tab.press('Delete and create');
      await tab.refuses('has changed since you read it');
      expect((await site.read(machine)).status.phase).toBe('Running');
    });
  });
});
