import type { Page } from 'playwright-core';
import { CHROMIUM_MISSING, withBrowser } from '../support/browser';
import { describeUnlessMissing } from '../support/needs';
import { eventually, until } from '../support/waiting';
import { onOne, servedWithOpenNebula, stuckOnOne } from '../support/with-opennebula';

describeUnlessMissing(CHROMIUM_MISSING, 'an operator in the Temporal UI', () => {
  const world = servedWithOpenNebula();
  const newPage = withBrowser();
  let page: Page;
  beforeAll(async () => void (page = await newPage()));

  const sees = (text: string | RegExp) => page.getByText(text).first().waitFor({ state: 'attached' });

  async function open(historyUrl: string | undefined, workflowId: string) {
    // The page lists once, and lists lag.
    await until(async () => (await world.site.temporal.workflow.count(`WorkflowId = '${workflowId}'`)).count);
    await page.goto(historyUrl!);
    await page.getByRole('link', { name: workflowId }).first().click();
  }

  async function stuck(name: string) {
    const machine = await world.site.shows(await world.site.create(name, stuckOnOne()), {
      waitingFor: expect.stringContaining('get an address'),
    });
    await open(machine.status.historyUrl, `create/${machine.metadata.uid}`);
    return machine;
  }

  test('reads the steps and the current wait, and deletes the machine with the Cancel button', async () => {
    const machine = await stuck('in-the-ui');
    await sees('Create the instance, tagged with its UID');

    await page.getByRole('tab', { name: 'User Metadata' }).click();
    await eventually(async () => {
      const texts = await Promise.all(page.frames().map((frame) => frame.locator('body').innerText()));
      expect(texts.join()).toMatch(/Waiting for instance \d+ to get an address/);
    });

    await page.getByRole('button', { name: 'Request Cancellation' }).click();
    await page.getByRole('button', { name: 'Confirm' }).click();
    await world.site.reaches(machine, 'Deleted');
    expect(world.one.existing('in-the-ui')).toEqual([]);
  });

  test('deletes a machine with the cancel signal', async () => {
    const machine = await stuck('signalled');
    await sees('Create the instance, tagged with its UID');
    await page.getByRole('button', { name: 'More Actions' }).click();
    await page.getByRole('menuitem', { name: 'Send a Signal' }).click();
    await page.locator('#signal-select:visible').click({ force: true });

    await page.getByRole('option', { name: 'cancel' }).click();
    await page.getByRole('button', { name: 'Submit' }).click();
    expect((await world.site.reaches(machine, 'Deleted')).status.leftovers).toEqual([]);
  });

  test('reads why a create failed', async () => {
    const machine = await world.site.reaches(
      await world.site.create('refused', onOne({}, { template: 'none' })),
      'Failed',
    );
    await open(machine.status.historyUrl, `create/${machine.metadata.uid}`);
    await sees(/ProviderRejected: OpenNebula has no template named/);

    expect(await page.getByText('Failed').count()).toBeGreaterThan(0);
  });
});
